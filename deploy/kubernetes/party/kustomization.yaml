# What every role has: one pod with a kit and a state volume, in a namespace that admits nobody.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [party.yaml]
