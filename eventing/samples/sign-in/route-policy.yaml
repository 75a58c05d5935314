# Makes every workspace private to its owner. `platform` must be POLICY_NAMESPACE, or this guards that namespace alone.
# It must also be in NAMESPACES, so that the login host gets a route. The cookie needs HTTPS:
#
#   caddy-router manifests --base-domain example.com --namespaces default,platform --policy-namespace platform \
#     --tls-secret wildcard
apiVersion: gitspace.caddy/v1alpha1
kind: RoutePolicy
metadata:
  name: owners
  namespace: platform
spec:
  # No tenant's policy can replace this auth.
  enforce: true
  auth:
    forward:
      service: login
      port: 4180
      path: /oauth2/auth
      # The policy leaves this host open, since the Deployment behind its own Service serves it.
      signInURL: https://login.example.com/oauth2/start
      ownership: {}
