# A dashboard in the party's pod. The role's own pod.yaml says what it opens.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [access.yaml]
patches: [{path: pod.yaml}]
