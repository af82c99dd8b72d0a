# docs/deployment.md says which secrets these need.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [namespace.yaml, services.yaml, sandboxes.yaml]
patches:
  - path: every-service.yaml
    target: {kind: Deployment}
images:
  - {name: wakeline, newName: wakeline, newTag: 0.2.0}
configMapGenerator:
  - {name: config, namespace: wakeline, files: [config.toml]}
