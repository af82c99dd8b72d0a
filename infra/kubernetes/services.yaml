# What is particular to each service. every-service.yaml adds the rest.
apiVersion: apps/v1
kind: Deployment
metadata: {name: event-store, namespace: wakeline}
spec:
  selector: {matchLabels: {app.kubernetes.io/component: event-store}}
  template:
    metadata: {labels: {app.kubernetes.io/component: event-store}}
    spec:
      serviceAccountName: services
      containers:
        - name: service
          args: [service, event_store]
          envFrom: [{secretRef: {name: event-store}}]
          env:
            # Required, because a SQLite store would end with its pod.
            - name: WAKELINE_STORE_URL
              valueFrom: {secretKeyRef: {name: database, key: WAKELINE_STORE_URL}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: gateway, namespace: wakeline}
spec:
  selector: {matchLabels: {app.kubernetes.io/component: gateway}}
  template:
    metadata: {labels: {app.kubernetes.io/component: gateway}}
    spec:
      serviceAccountName: services
      containers:
        - name: service
          args: [service, gateway]
          envFrom: [{secretRef: {name: gateway}}]
          env:
            - name: WAKELINE_TOKEN
              valueFrom: {secretKeyRef: {name: token, key: WAKELINE_TOKEN}}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: WAKELINE_HOST_NAMES
              value: gateway,gateway.wakeline,gateway.wakeline.svc,$(POD_IP)
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: conductor, namespace: wakeline}
spec:
  selector: {matchLabels: {app.kubernetes.io/component: conductor}}
  template:
    metadata: {labels: {app.kubernetes.io/component: conductor}}
    spec:
      serviceAccountName: services
      containers:
        - name: service
          args: [service, conductor]
          envFrom: [{secretRef: {name: conductor}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: planner, namespace: wakeline}
spec:
  selector: {matchLabels: {app.kubernetes.io/component: planner}}
  template:
    metadata: {labels: {app.kubernetes.io/component: planner}}
    spec:
      serviceAccountName: services
      containers:
        - name: service
          args: [service, planner]
          envFrom: [{secretRef: {name: planner}}, {secretRef: {name: models}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: coder, namespace: wakeline}
spec:
  selector: {matchLabels: {app.kubernetes.io/component: coder}}
  template:
    metadata: {labels: {app.kubernetes.io/component: coder}}
    spec:
      serviceAccountName: services
      containers:
        - name: service
          args: [service, coder]
          envFrom: [{secretRef: {name: coder}}, {secretRef: {name: models}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: reviewer, namespace: wakeline}
spec:
  selector: {matchLabels: {app.kubernetes.io/component: reviewer}}
  template:
    metadata: {labels: {app.kubernetes.io/component: reviewer}}
    spec:
      serviceAccountName: services
      containers:
        - name: service
          args: [service, reviewer]
          envFrom: [{secretRef: {name: reviewer}}, {secretRef: {name: models}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: guardian, namespace: wakeline}
spec:
  selector: {matchLabels: {app.kubernetes.io/component: guardian}}
  template:
    metadata: {labels: {app.kubernetes.io/component: guardian}}
    spec:
      serviceAccountName: services
      containers:
        - name: service
          args: [service, guardian]
          envFrom: [{secretRef: {name: guardian}}, {secretRef: {name: models}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: memory, namespace: wakeline}
spec:
  selector: {matchLabels: {app.kubernetes.io/component: memory}}
  template:
    metadata: {labels: {app.kubernetes.io/component: memory}}
    spec:
      serviceAccountName: services
      containers:
        - name: service
          args: [service, memory]
          envFrom: [{secretRef: {name: memory}}, {secretRef: {name: models}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: workspace, namespace: wakeline}
spec:
  selector: {matchLabels: {app.kubernetes.io/component: workspace}}
  template:
    metadata: {labels: {app.kubernetes.io/component: workspace}}
    spec:
      serviceAccountName: workspace
      containers:
        - name: service
          args: [service, workspace]
          envFrom: [{secretRef: {name: workspace}}]
