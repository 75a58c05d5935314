# Valkey, which holds oauth2-proxy's sessions. It keeps them in memory, so everyone signs in again when its Pod is replaced.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: login-sessions
  namespace: platform
  annotations:
    gitspace.caddy.enabled: "false"
    gitspace.caddy.keep-awake: "true"
spec:
  # Two at once would each have half of the sessions.
  strategy: { type: Recreate }
  selector:
    matchLabels: { app: login-sessions }
  template:
    metadata:
      labels: { app: login-sessions }
    spec:
      automountServiceAccountToken: false
      containers:
        - name: valkey
          image: docker.io/valkey/valkey:9.1.0
          args: [--requirepass, $(PASSWORD), --save, "", --maxmemory, 200mb, --maxmemory-policy, volatile-lru]
          env:
            - name: PASSWORD
              valueFrom: { secretKeyRef: { name: login, key: valkey-password } }
          ports:
            - { name: valkey, containerPort: 6379 }
          readinessProbe:
            tcpSocket: { port: valkey }
            periodSeconds: 2
          resources:
            requests: { cpu: 50m, memory: 256Mi }
          securityContext:
            runAsNonRoot: true
            runAsUser: 999
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
---
apiVersion: v1
kind: Service
metadata:
  name: login-sessions
  namespace: platform
spec:
  selector: { app: login-sessions }
  ports:
    - { name: valkey, port: 6379, targetPort: valkey }
