{{- $values := .Values }}
{{- if not (or $values.config.upstream $values.config.upstreams) }}
{{- fail "set config.upstream to the LLM API to forward to" }}
{{- end }}
{{- if or $values.config.database (hasKey $values.secrets "LLMGUARD_DATABASE") }}
{{- fail "give PostgreSQL as database.url or database.existingSecret" }}
{{- end }}
{{- if and $values.database.url (not (hasPrefix "postgres" $values.database.url)) }}
{{- fail "database.url must start with postgresql://" }}
{{- end }}
{{- if and $values.existingSecret $values.secrets }}
{{- fail "give secrets or existingSecret, not both" }}
{{- end }}
{{- if and (not (include "llmguard.postgres" .)) (or (gt (int $values.proxy.replicas) 1) (int $values.worker.replicas) $values.autoscaling.enabled) }}
{{- fail "a second pod needs PostgreSQL: set database.url or database.existingSecret" }}
{{- end }}
