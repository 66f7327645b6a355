# The aggregator, and a dashboard that sees no subscriber. Fill in aggregator.toml and images first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: cellward-centre
resources: [../party, access.yaml]
components: [../dashboard]
patches: [{path: pod.yaml}]
configMapGenerator:
  - {name: settings, files: [aggregator.toml]}
images:
  - {name: cellward-aggregator, newName: cellward-aggregator, newTag: 0.1.0}
  - {name: cellward-dashboard, newName: cellward-dashboard, newTag: 0.1.0}
