{{/* Most of these take a dict of "root" and "group". */}}

{{- define "pvebox.release" -}}
{{ contains "pvebox" .Release.Name | ternary .Release.Name (printf "%s-pvebox" .Release.Name) }}
{{- end }}

{{- define "pvebox.name" -}}
{{- $name := printf "%s-%s" (include "pvebox.release" .root) .group.name }}
{{- if not (regexMatch "^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$" $name) }}
{{- fail (printf "%q cannot name a Service: give the group a short name of lower-case letters, digits and dashes" $name) }}
{{- end }}
{{- $name }}
{{- end }}

{{- define "pvebox.selector" -}}
app.kubernetes.io/name: pvebox
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
{{- with .group }}
app.kubernetes.io/component: {{ .name | quote }}
{{- end }}
{{- end }}

{{- define "pvebox.labels" -}}
{{ include "pvebox.selector" . }}
app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .root.Release.Service }}
{{- end }}

{{/* A group's whole config file. */}}
{{- define "pvebox.config" -}}
{{- $config := mergeOverwrite (deepCopy .root.Values.config) (deepCopy (.group.config | default dict)) }}
{{- $_ := set $config "clusters" .group.clusters }}
{{- $service := printf "%s.%s" (include "pvebox.name" .) .root.Release.Namespace }}
{{- $hosts := list (include "pvebox.name" .) $service (print $service ".svc") (print $service ".svc.cluster.local") }}
{{- $_ = set $config "allowed_hosts" (concat $hosts ($config.allowed_hosts | default list | toStrings)) }}
{{- if not $config.netbox.url }}
{{- fail "set config.netbox.url" }}
{{- end }}
{{- range $section := concat (list $config $config.netbox) .group.clusters }}
{{- range list "token" "password" "api_token" "webhook_secret" }}
{{- if hasKey $section . }}
{{- fail (printf "%s would be stored in a ConfigMap: put it in the Secret, and use %s_file" . .) }}
{{- end }}
{{- end }}
{{- range $name, $secret := $section.secrets }}
{{- if or (not (kindIs "map" $secret)) (hasKey $secret "value") }}
{{- fail (printf "secrets.%s would be stored in a ConfigMap: put it in the Secret, and use {file: PATH}" $name) }}
{{- end }}
{{- end }}
{{- end }}
{{- toYaml $config }}
{{- end }}

{{/* A cluster has one writer, so it is in one group. */}}
{{- define "pvebox.check" -}}
{{- $groups := dict }}
{{- $clusters := dict }}
{{- range $group := .Values.groups }}
{{- if or (not .name) (not .clusters) (hasKey $groups (toString .name)) }}
{{- fail "each group needs a name of its own, and clusters" }}
{{- end }}
{{- $_ := set $groups (toString .name) true }}
{{- range .clusters }}
{{- $id := .name | default .urls | default .url | toString | lower }}
{{- if hasKey $clusters $id }}
{{- fail (printf "cluster %s is in the groups %s and %s: a cluster has one writer" $id (get $clusters $id) $group.name) }}
{{- end }}
{{- $_ := set $clusters $id $group.name }}
{{- end }}
{{- end }}
{{- end }}
