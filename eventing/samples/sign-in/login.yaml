# oauth2-proxy, served at login.example.com. Put in your own domain, here and in route-policy.yaml.
#
# Register https://login.example.com/oauth2/callback with your OpenID Connect provider, then create the Secret:
#
#   kubectl -n platform create secret generic login \
#     --from-literal=issuer-url=https://id.example.org \
#     --from-literal=client-id=CLIENT_ID \
#     --from-literal=client-secret=CLIENT_SECRET \
#     --from-literal=cookie-secret="$(openssl rand -hex 16)" \
#     --from-literal=valkey-password="$(openssl rand -hex 16)"
apiVersion: v1
kind: Service
metadata:
  name: login
  namespace: platform
spec:
  selector: { app: login }
  ports:
    - { name: http, port: 4180, targetPort: http }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: login
  namespace: platform
  annotations:
    gitspace.caddy.default.port: "4180"
    # This host gets the login cookie, so it goes through the Service. A Pod's address could pass to a tenant's Pod while
    # the function is down.
    gitspace.caddy.mode: service
    # The host of the policy's signInURL, whatever HOST_TEMPLATE makes of other names.
    gitspace.caddy.hosts: login.example.com
spec:
  selector:
    matchLabels: { app: login }
  template:
    metadata:
      labels: { app: login }
    spec:
      automountServiceAccountToken: false
      containers:
        - name: oauth2-proxy
          # 7.15.1 keeps a session whose refresh the provider refuses.
          image: quay.io/oauth2-proxy/oauth2-proxy:v7.15.6
          args:
            # By default it listens on localhost only.
            - --http-address=0.0.0.0:4180
            # The default is Google. This one finds its endpoints from the issuer's URL.
            - --provider=oidc
            # Shares need the groups, and --cookie-refresh a refresh token. Drop a scope that your provider refuses.
            - --scope=openid email groups offline_access
            # PKCE makes a stolen authorization code useless.
            - --code-challenge-method=S256
            # login: sign-out leaves the provider's own session, which would otherwise let the same user straight back in.
            # consent: without it, a provider that follows OpenID Connect ignores offline_access and gives no refresh token.
            - --prompt=login consent
            # Where the provider sends the browser back.
            - --redirect-url=https://login.example.com/oauth2/callback
            # Anyone whom the provider knows may sign in, and so counts as `signed-in`. Name your domain to narrow that.
            - --email-domain=*
            # Answers with X-Auth-Request-Email and X-Auth-Request-Groups, which Caddy compares with owners and shares.
            - --set-xauthrequest=true
            # One sign-in serves every workspace. Caddy keeps the cookie from their Pods.
            - --cookie-domain=.example.com
            # Lets it send the browser back to the link that was asked for, also on a node port.
            - --whitelist-domain=.example.com:*
            # Other sites' scripts and forms do not get to use the cookie.
            - --cookie-samesite=lax
            # Asks the provider again this often. Otherwise a deleted user, or an old group, lasts for the cookie's 7 days.
            - --cookie-refresh=5m
            # The cookie only names a session, so a copy of it is worthless after sign-out.
            - --session-store-type=redis
            - --redis-connection-url=redis://login-sessions.platform.svc:6379
            # Several tabs can sign in at once, and unfinished attempts do not pile up cookies.
            - --cookie-csrf-per-request=true
            - --cookie-csrf-per-request-limit=10
            # It proxies nothing. Someone who opens the login host itself gets "Authenticated" instead of a 404.
            - --upstream=static://200
            # Its log names the visitor's address instead of Caddy's.
            - --reverse-proxy=true
            - --real-client-ip-header=X-Forwarded-For
            # Caddy asks about every request, and each would be a line. Sign-ins and errors are still logged.
            - --request-logging=false
          env:
            - name: OAUTH2_PROXY_OIDC_ISSUER_URL
              valueFrom: { secretKeyRef: { name: login, key: issuer-url } }
            - name: OAUTH2_PROXY_CLIENT_ID
              valueFrom: { secretKeyRef: { name: login, key: client-id } }
            - name: OAUTH2_PROXY_CLIENT_SECRET
              valueFrom: { secretKeyRef: { name: login, key: client-secret } }
            - name: OAUTH2_PROXY_COOKIE_SECRET
              valueFrom: { secretKeyRef: { name: login, key: cookie-secret } }
            - name: OAUTH2_PROXY_REDIS_PASSWORD
              valueFrom: { secretKeyRef: { name: login, key: valkey-password } }
          ports:
            - { name: http, containerPort: 4180 }
          readinessProbe:
            httpGet: { path: /ready, port: http }
            periodSeconds: 2
          resources:
            requests: { cpu: 50m, memory: 64Mi }
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
