{{/*
NATS caches each 8 MiB block of a stream that it reads or writes, and gives such memory back only under pressure from the
garbage collector. A backlog of large messages therefore takes it to whatever GOMEMLIMIT is, so that is 40% of the
container's limit. The downward API cannot give a fraction, and serves only where the values name no limit.
*/}}
{{- define "nats.memoryLimit" -}}
{{- $limit := ((.Values.resources).limits).memory | default "" | toString }}
{{- $suffix := regexFind "[kKMGT]i?$" $limit }}
{{- $units := dict "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 }}
{{- with mulf (trimSuffix $suffix $limit | float64) (get $units $suffix) 0.4 | int64 -}}
- name: GOMEMLIMIT
  value: {{ quote . }}
{{- else }}
{{- include "pawl.memoryLimit" . }}
{{- end }}
{{- end }}
