# One site: its edge, and the dashboard of its analysts. Fill in edge.toml and images first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: cellward-edge
resources: [../party]
components: [../dashboard]
patches: [{path: pod.yaml}]
configMapGenerator:
  - {name: settings, files: [edge.toml]}
images:
  - {name: cellward-edge, newName: cellward-edge, newTag: 0.1.0}
  - {name: cellward-dashboard, newName: cellward-dashboard, newTag: 0.1.0}
