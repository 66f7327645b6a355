# One trustee. Each of the three belongs in a cluster of another party.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: cellward-trustee
resources: [../party, access.yaml]
patches: [{path: pod.yaml}]
configMapGenerator:
  - {name: settings, files: [trustee.toml]}
images:
  - {name: cellward-trustee, newName: cellward-trustee, newTag: 0.1.0}
