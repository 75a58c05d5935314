# Makes every workspace private to its owner. `platform` must be POLICY_NAMESPACE, or this guards that namespace alone,
# and a workspace with an owner answers 503 in any other.
# `platform` must also be in NAMESPACES, so that the login host gets a route. The cookie needs HTTPS.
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
      signOutURL: https://login.example.com/oauth2/sign_out
      # An open terminal must pass auth again this often. code-server reconnects by itself.
      recheck: 15m
      ownership:
        home: workspaces.example.com
---
# Says that a workspace is starting, or why it cannot. It is not enforced, so a tenant may turn it off.
apiVersion: gitspace.caddy/v1alpha1
kind: RoutePolicy
metadata:
  name: pages
  namespace: platform
spec:
  startingPage: true
