apiVersion: v2
name: pawl
description: A Kubernetes policy engine that runs Kyverno's policy files unchanged and never drops background work
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
keywords: [policy, admission, kyverno, nats]
dependencies:
  - {name: crds, version: 0.0.0, condition: crds.install}
  - {name: nats, version: 0.0.0}
  - {name: intake, version: 0.0.0}
  - {name: generator, version: 0.0.0}
  - {name: status, version: 0.0.0}
  - {name: liveness, version: 0.0.0}
  - {name: reports, version: 0.0.0}
  - {name: cleanup, version: 0.0.0}
