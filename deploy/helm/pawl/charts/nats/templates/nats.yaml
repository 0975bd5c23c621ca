{{- $nats := .Values.global.nats }}
{{- $cluster := gt (int $nats.replicas) 1 }}
{{- if not $nats.url }}
{{- include "nats.checkChanges" . -}}
apiVersion: v1
kind: ConfigMap
{{ include "pawl.metadata" (list . "pawl-nats") }}
data:
  nats.conf: | {{- include "nats.config" . | nindent 4 }}
---
apiVersion: v1
kind: Service
{{ include "pawl.metadata" (list . "pawl-nats") }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true {{- /* The nodes must find each other to become ready. */}}
  selector: {{- include "pawl.selector" . | nindent 4 }}
  ports:
    - {name: client, port: 4222, targetPort: client, appProtocol: tcp}
    - {name: route, port: 6222, targetPort: route, appProtocol: tcp}
---
apiVersion: apps/v1
kind: StatefulSet
{{ include "pawl.metadata" (list . "pawl-nats") }}
spec:
  serviceName: pawl-nats
  replicas: {{ $nats.replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "pawl.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "pawl.podLabels" . | nindent 8 }}
      annotations: {{- merge (dict "pawl/config-checksum" (include "nats.config" . | sha256sum)) .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      {{- include "pawl.podSettings" . | nindent 6 }}
      containers:
        - name: nats
          {{- include "pawl.containerSettings" . | nindent 10 }}
          {{- if $nats.tls.enabled }}
          {{- /* NATS reads a renewed certificate only on SIGHUP. */}}
          command: [/bin/reloader, /etc/nats-tls, /bin/nats-server]
          {{- end }}
          args: [--config=/etc/nats-config/nats.conf, --name=$(POD_NAME), --port=4222, --http_port=8222, --store_dir=/var/lib/nats]
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            {{- include "nats.memoryLimit" . | nindent 12 }}
            {{- range include "nats.users" . | splitList " " }}
            - name: SECRET_{{ upper . }}
              valueFrom:
                secretKeyRef: {name: {{ include "pawl.nats.credentials" $ | quote }}, key: {{ . }}}
            {{- /* NATS parses a variable as config text, in which a bare password could pass for a number. */}}
            - name: PASSWORD_{{ upper . }}
              value: "'$(SECRET_{{ upper . }})'"
            {{- end }}
            {{- if $cluster }}
            - name: ROUTES
              value: "[{{ range include "pawl.nats.hosts" . | splitList " " }}'nats://route:$(SECRET_ROUTE)@{{ . }}:6222',{{ end }}]"
            {{- end }}
          ports:
            - {name: client, containerPort: 4222}
            - {name: route, containerPort: 6222}
            - {name: monitor, containerPort: 8222}
          startupProbe:
            httpGet: {path: /healthz, port: monitor}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: "/healthz?js-enabled-only=true", port: monitor}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: "/healthz?js-server-only=true", port: monitor}
            timeoutSeconds: 5
          volumeMounts:
            - {name: config, mountPath: /etc/nats-config, readOnly: true}
            - {name: store, mountPath: /var/lib/nats}
            {{- if $nats.tls.enabled }}
            - {name: tls, mountPath: /etc/nats-tls, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: pawl-nats}
        {{- if $nats.tls.enabled }}
        - name: tls
          secret: {secretName: {{ include "pawl.nats.tls" . | quote }}}
        {{- end }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: store}
      spec:
        accessModes: [ReadWriteOnce]
        volumeMode: Filesystem
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.storage.size | quote }}}
{{- if $cluster }}
---
{{ include "pawl.disruptionBudget" . }}
{{- end }}
{{- if .Values.global.networkPolicy.enabled }}
{{- $own := dict "podSelector" (dict "matchLabels" (dict "app.kubernetes.io/name" "pawl")) }}
{{- $nodes := dict "podSelector" (dict "matchLabels" (include "pawl.selector" . | fromYaml)) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "pawl.metadata" (list . "pawl-nats") }}
spec:
  podSelector:
    matchLabels: {{- include "pawl.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- include "pawl.ingress" (list "client" (prepend .Values.global.networkPolicy.natsFrom $own)) | nindent 4 }}
    {{- include "pawl.ingress" (list "route" (list $nodes)) | nindent 4 }}
{{- end }}
{{- end }}
