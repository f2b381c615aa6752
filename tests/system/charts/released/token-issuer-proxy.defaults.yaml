# The values.yaml of version 0.1.0, which `helm upgrade --reuse-values` keeps.
affinity: {}
callers:
  allowAnonymous: false
  issuers: []
  kubernetes: {audience: token-issuer, enabled: false, issuer: 'https://kubernetes.default.svc.cluster.local', subjectPrefix: ''}
  rules: []
extraEnv: []
extraVolumeMounts: []
extraVolumes: []
fullnameOverride: ''
httpRoute:
  enabled: false
  gateway: {name: '', namespace: ''}
  hostnames: []
  paths: [/v1/admin/keys]
image: {pullPolicy: IfNotPresent, repository: localhost/token-issuer-proxy, tag: ''}
imagePullSecrets: []
livenessProbe: {failureThreshold: 3, periodSeconds: 10, timeoutSeconds: 3}
logLevel: ''
maxConnections: 1024
metadata: {select: '', url: ''}
nameOverride: ''
networkPolicy:
  enabled: false
  from: []
  monitoringFrom: []
nodeSelector: {}
podAnnotations: {}
podDisruptionBudget: {enabled: false}
podLabels: {}
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
progressDeadlineSeconds: 900
prometheusRule:
  enabled: false
  labels: {}
rateLimit: 100
readinessProbe: {failureThreshold: 3, periodSeconds: 2, timeoutSeconds: 2}
replicaCount: 2
resources:
  limits: {memory: 64Mi}
  requests: {cpu: 10m, memory: 16Mi}
securityContext:
  allowPrivilegeEscalation: false
  capabilities:
    drop: [ALL]
  readOnlyRootFilesystem: true
  runAsGroup: 1000
  runAsNonRoot: true
  runAsUser: 1000
  seccompProfile: {type: RuntimeDefault}
serviceAccount:
  annotations: {}
  name: ''
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
shutdownDelaySeconds: 5
signer:
  key: {secretKey: keys.pem, secretName: ''}
  plugin: {role: '', signPath: ''}
  transit: {key: '', mount: ''}
spreadOver: [kubernetes.io/hostname]
tests: {clientSecretName: '', image: 'curlimages/curl:8.11.1', serviceAccountName: ''}
tls: {clientCASecretName: '', secretName: ''}
token:
  issuer: ''
  scopes: []
  subject: ''
  ttl: ''
tolerations: []
vault:
  address: ''
  agent: {authPath: auth/kubernetes, role: ''}
  audience: ''
  caSecretName: ''
  login: {mount: '', role: ''}
  namespace: ''
