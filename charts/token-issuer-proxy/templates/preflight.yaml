{{- /* A hook that has the proxy read the new trust file, so that a bad one stops Helm before anything changes. */}}
{{- with $trust := include "token-issuer-proxy.preflightTrust" . }}
{{- $name := include "token-issuer-proxy.fullname" $ }}
{{- $pod := include "token-issuer-proxy.preflightPod" $ }}
{{- $hook := dict "helm.sh/hook" (include "token-issuer-proxy.preflightEvents" (list $ $pod)) "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "token-issuer-proxy.metadata" (dict "root" $ "name" (print $name "-preflight") "annotations" (merge (dict "helm.sh/hook-weight" "-1") $hook)) | nindent 2 }}
data:
  trust.json: | {{- nindent 4 $trust }}
---
{{- /* A Job cannot be changed, so under `kubectl apply` each different one needs a name of its own. */}}
{{- $job := printf "%s-preflight-%s" (trunc 44 $name | trimAll "-") (print $pod $trust | sha256sum | trunc 8) }}
apiVersion: batch/v1
kind: Job
metadata: {{- include "token-issuer-proxy.metadata" (dict "root" $ "name" $job "annotations" (merge (dict "helm.sh/hook-output-log-policy" "hook-failed") $hook)) | nindent 2 }}
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 900
  ttlSecondsAfterFinished: 3600
  template: {{- nindent 4 $pod }}
{{- end }}
