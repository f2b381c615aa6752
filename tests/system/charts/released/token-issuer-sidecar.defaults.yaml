# The values.yaml of version 0.1.0, which `helm upgrade --reuse-values` keeps.
extraEnv: []
extraVolumeMounts: []
extraVolumes: []
gateReadiness: false
holdApplication: false
image: {pullPolicy: IfNotPresent, repository: localhost/token-issuer-proxy, tag: ''}
livenessProbe: {failureThreshold: 3, periodSeconds: 10, timeoutSeconds: 3}
logLevel: ''
maxConnections: 1024
metadata: {select: '', url: ''}
port: 8180
probePort: 8181
rateLimit: 100
readinessProbe: {failureThreshold: 3, periodSeconds: 2, timeoutSeconds: 2}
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
signer:
  key: {secretKey: keys.pem, secretName: ''}
  plugin: {role: '', signPath: ''}
  transit: {key: '', mount: ''}
token:
  issuer: ''
  scopes: []
  subject: ''
  ttl: ''
vault:
  address: ''
  agent: {authPath: auth/kubernetes, role: ''}
  audience: ''
  caSecretName: ''
  login: {mount: '', role: ''}
  namespace: ''
