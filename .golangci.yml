version: "2"

run:
  timeout: 30m

linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, misspell, nilnesserr, nolintlint, revive, unconvert, usestdlibvars]
  exclusions:
    presets: [std-error-handling]
  settings:
    revive:
      rules:
        - name: package-comments
        - name: exported
        - name: indent-error-flow
        - name: receiver-naming
        - name: superfluous-else
    # Imports run from services and cmd to pkg and the module internal, and from those to proto. Of the module internal, the
    # engine imports only the small packages that its rule lists.
    # Go itself keeps each service out of another's internal/.
    depguard:
      rules:
        proto:
          files: ["**/proto/**"]
          deny:
            - {pkg: pawl/, desc: proto imports nothing of Pawl's}
        pkg:
          files: ["**/pkg/**"]
          deny:
            - {pkg: pawl/services, desc: pkg is below the services}
            - {pkg: pawl/cmd, desc: pkg is below the command-line tool}
        internal:
          files: ["**/internal/**", "!**/services/**", "!**/cmd/**", "!**/deploy/**", "!**/test/**"]
          deny:
            - {pkg: pawl/services, desc: internal is below the services}
            - {pkg: pawl/cmd, desc: internal is below the command-line tool}
            - {pkg: pawl/test, desc: the product does not import its tests}
            - {pkg: pawl/deploy, desc: the product does not import the sandbox}
        below-engine:
          files: ["**/internal/reads/**", "**/internal/safeerr/**"]
          list-mode: lax
          allow: [pawl/internal/safeerr]
          deny:
            - {pkg: pawl/, desc: the engine imports these packages}
            - {pkg: github.com/nats-io, desc: the engine does not know the bus}
            - {pkg: k8s.io/client-go, desc: the engine has no client}
        product:
          files: ["**/pkg/**", "**/services/**", "**/cmd/pawl/**", "!$test"]
          deny:
            - {pkg: pawl/test, desc: the product does not import its tests}
            - {pkg: pawl/deploy, desc: the product does not import the sandbox}
        kyverno:
          deny:
            - {pkg: github.com/kyverno/kyverno, desc: Pawl is written from Kyverno's documentation alone}
            - {pkg: github.com/kyverno/sdk, desc: Pawl is written from Kyverno's documentation alone}
        engine:
          files: ["**/pkg/engine/**", "!$test"]
          list-mode: lax
          allow: [pawl/internal/celtext, pawl/internal/cleanup$, pawl/internal/fair, pawl/internal/jsonsize, pawl/internal/jsonvalue, pawl/internal/reads, pawl/internal/safeerr, pawl/internal/trace, pawl/internal/ttlkeys, pawl/pkg/engine, pawl/pkg/manifest, pawl/pkg/wildcard, pawl/pkg/api, k8s.io/client-go/kubernetes/scheme, k8s.io/client-go/applyconfigurations]
          deny:
            - {pkg: pawl/, desc: the engine depends on no other part of Pawl}
            - {pkg: github.com/nats-io, desc: the engine does not know the bus}
            - {pkg: k8s.io/client-go, desc: the engine reads through engine.Cluster}
        services:
          files: ["**/services/**", "!$test"]
          deny:
            - {pkg: pawl/pkg/engine/classic, desc: services do not know policy kinds}
            - {pkg: pawl/pkg/engine/celpolicy, desc: services do not know policy kinds}

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
