# Built from conf/Containerfile. Required.
image: ""
imagePullSecrets: []

# relay: GPU services in a Deployment, and a relay to them on each node.
# local: a GPU service on each node, and no network or certificates.
mode: relay

# The GPU services, in either mode.
gpu:
  # In relay mode. Each takes one card.
  replicas: 1
  # More options for ossl-gpud.
  args: []
  # With a CPU limit under 4, the service naps between looks at the card, and answers later.
  resources:
    requests: {cpu: "2", memory: 1Gi}
    limits: {nvidia.com/gpu: 1}
  # "nvidia", where that is not the nodes' default runtime.
  runtimeClassName: ""
  # In local mode, select the nodes that have a card. On others the pod would wait for ever.
  nodeSelector: {}
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}

relay:
  args: []
  resources:
    requests: {cpu: 100m, memory: 64Mi}
  nodeSelector: {}
  tolerations: []

# Pods mount /run/ossl-gpu-pods/FOLDER from their node. Give each release a folder of its own.
folder: default

# Every address. On nodes whose kernel has no IPv6, 0.0.0.0.
listenAddress: "[::]"

tls:
  # Have cert-manager make both Secrets, with an authority that serves this release alone.
  certManager: false
  # Each has tls.crt, tls.key and ca.crt. The defaults are RELEASE-gpu-tls and RELEASE-relay-tls.
  # The GPU services' certificate needs the name RELEASE-gpu.NAMESPACE.svc.
  gpuSecret: ""
  relaySecret: ""

metrics:
  # Adds a container that serves /metrics on port 9436.
  enabled: true
  resources:
    requests: {cpu: 10m, memory: 16Mi}
  # Who may read them, as a NetworkPolicy's "from". An empty list means nobody.
  readers:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
