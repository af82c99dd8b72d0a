# What the nine Deployments have in common.
apiVersion: apps/v1
kind: Deployment
metadata: {name: every-service}
spec:
  # So that no service runs in two versions at once.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: wakeline}
  template:
    metadata:
      labels: {app.kubernetes.io/name: wakeline}
    spec:
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - {name: config, configMap: {name: config}}
      initContainers:
        # A service must own its home folder, and a volume's own folder is root's.
        - name: home
          image: wakeline
          command: [install, -D, -m, "600", /etc/wakeline/config.toml, /var/lib/wakeline/home/config.toml]
          volumeMounts:
            - {name: data, mountPath: /var/lib/wakeline}
            - {name: config, mountPath: /etc/wakeline}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      containers:
        - name: service
          image: wakeline
          env:
            - {name: WAKELINE_HOME, value: /var/lib/wakeline/home}
            - {name: HF_HOME, value: /var/lib/wakeline/home/cache/hub}
          ports: [{name: http, containerPort: 8420}]
          volumeMounts:
            - {name: data, mountPath: /var/lib/wakeline}
            - {name: tmp, mountPath: /tmp}
          resources:
            requests: {cpu: 100m, memory: 384Mi}
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 90}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 10, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /readyz, port: http}, timeoutSeconds: 5}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
