{{/*
One controller: its account, roles, Deployment and disruption budget. It takes a dict of:
  root          the chart's context
  component     its key in the values
  args          the arguments that come before the user's
  clusterRules  YAML text
  rules         YAML text, for the release's namespace
*/}}
{{- define "autoscaler.controller" }}
{{- $values := get .root.Values .component }}
{{- $name := include "autoscaler.name" . }}
{{- $image := .root.Values.image }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "autoscaler.metadata" . | nindent 2 }}
  annotations: {{ $values.serviceAccountAnnotations | default dict | toJson }}
{{- $clusterRules := concat (fromYamlArray .clusterRules) ($values.extraRules | default list) }}
{{- range $kind, $rules := dict "ClusterRole" $clusterRules "Role" (fromYamlArray .rules) }}
{{- $metadata := include "autoscaler.metadata" (merge (dict "clusterScoped" (eq $kind "ClusterRole")) $) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- $metadata | nindent 2 }}
rules:
  {{- toYaml $rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- $metadata | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ (fromYaml $metadata).name }} }
subjects:
  - { kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.root.Release.Namespace | quote }} }
{{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "autoscaler.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: { matchLabels: {{ include "autoscaler.selector" . }} }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "autoscaler.metadata" . | nindent 2 }}
spec:
  replicas: {{ $values.replicas }}
  selector: { matchLabels: {{ include "autoscaler.selector" . }} }
  template:
    metadata:
      labels: {{ include "autoscaler.selector" . }}
      annotations:
        {{- range $key, $value := $values.podAnnotations }}
        {{ $key | quote }}: {{ $value | quote }}
        {{- end }}
        {{- with $values.cloudConfig }}
        autoscaler.internal/cloud-config-checksum: {{ sha256sum . | quote }}
        {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      imagePullSecrets: {{ toJson $image.pullSecrets }}
      priorityClassName: {{ $values.priorityClassName | default "" | quote }}
      nodeSelector: {{ $values.nodeSelector | default dict | toJson }}
      tolerations: {{ $values.tolerations | default list | toJson }}
      affinity:
        {{- if $values.affinity }}
        {{- toYaml $values.affinity | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector: { matchLabels: {{ include "autoscaler.selector" . }} }
        {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: autoscaler
          image: {{ printf "%s:%s" (required "image.repository is required" $image.repository) ($image.tag | default .root.Chart.AppVersion) | quote }}
          args:
            {{- range .args }}
            - {{ quote . }}
            {{- end }}
            - --address=:8085
            {{- range $flag, $given := $values.args }}
            {{- range ternary $given (list $given) (kindIs "slice" $given) }}
            {{- /* JSON keeps a large number out of exponent notation. */}}
            - {{ printf "--%s=%s" $flag (ternary (toString .) (toJson .) (kindIs "string" .)) | quote }}
            {{- end }}
            {{- end }}
          env:
            - { name: NAMESPACE, value: {{ .root.Release.Namespace | quote }} }
            - { name: POD_NAMESPACE, value: {{ .root.Release.Namespace | quote }} }
            {{- range $values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - { name: metrics, containerPort: 8085 }
          livenessProbe:
            httpGet: { path: /health-check, port: metrics }
            timeoutSeconds: 5
          readinessProbe:
            {{- if eq .component "vertical" }}
            tcpSocket: { port: 8000 }
            {{- else }}
            httpGet: { path: /health-check, port: metrics }
            {{- end }}
            timeoutSeconds: 5
          resources: {{ toJson $values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            {{- if $values.cloudConfig }}
            - { name: cloud-config, mountPath: /etc/autoscaler, readOnly: true }
            {{- end }}
            {{- range $values.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        {{- if $values.cloudConfig }}
        - { name: cloud-config, configMap: { name: {{ $name }} } }
        {{- end }}
        {{- range $values.volumes }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
