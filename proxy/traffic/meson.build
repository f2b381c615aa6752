proxy_sources += files(
)
