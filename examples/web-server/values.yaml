podAnnotations: {}

# HOST is the address to listen on. With BACKEND, a URL, the server passes each request on instead of greeting the caller.
env:
  HOST: 0.0.0.0
