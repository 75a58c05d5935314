# A code-server at vscode.example.com. It has no password, so keep its owner annotation: a Deployment with an owner
# answers 503 unless a policy such as route-policy.yaml checks ownership.
# Its home folder is on a volume, and outlasts a sleep. Files elsewhere last as long as its Pod.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vscode
  namespace: default
  annotations:
    gitspace.caddy.default.port: "8080"
    # The email address that the provider gives for the owner.
    gitspace.caddy.owner: dev@example.com
    # What the owner serves on 0.0.0.0:3000 is at vscode-3000.example.com, where the group may enter too.
    gitspace.caddy.ports: "3000"
    gitspace.caddy.share: 3000=group:team-a
spec:
  # A second Pod on another node would wait for the volume for good.
  strategy: { type: Recreate }
  selector:
    matchLabels: { app: vscode }
  template:
    metadata:
      labels: { app: vscode }
    spec:
      automountServiceAccountToken: false
      securityContext:
        # A new volume belongs to root, and code-server runs as user and group 1000.
        fsGroup: 1000
        # Otherwise each wake makes every file writable by the group, which is slow, and ssh then refuses its keys.
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: code-server
          image: docker.io/codercom/code-server:4.114.0
          # The image's entrypoint already listens on 0.0.0.0:8080.
          args: [--auth=none, --disable-telemetry, --disable-update-check]
          ports:
            - { name: ide, containerPort: 8080 }
            - { name: preview, containerPort: 3000 }
          readinessProbe:
            httpGet: { path: /healthz, port: ide }
            periodSeconds: 2
          resources:
            requests: { cpu: 250m, memory: 512Mi }
          volumeMounts:
            - { name: home, mountPath: /home/coder }
      volumes:
        - name: home
          persistentVolumeClaim: { claimName: vscode }
---
# It comes from the cluster's default StorageClass. Deleting it deletes the owner's files.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: vscode
  namespace: default
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: { storage: 10Gi }
