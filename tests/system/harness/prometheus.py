"""A real Prometheus, which scrapes one target ten times a second."""

import subprocess

import yaml

from .support import require_program


class Prometheus:
    def __init__(self, directory, target, address="127.0.0.1:0", other_jobs=(), **scrape_config):
        job = {"job_name": "target", "scrape_interval": "100ms", "static_configs": [{"targets": [target]}]}
        config = directory / "prometheus.yml"
        config.write_text(yaml.safe_dump({"scrape_configs": [{**job, **scrape_config}, *other_jobs]}))
        self.process = subprocess.Popen(
            [require_program("prometheus"), f"--config.file={config}", f"--web.listen-address={address}",
             f"--storage.tsdb.path={directory / 'tsdb'}"], env={}, stdin=subprocess.DEVNULL)

    def close(self):
        self.process.kill()
        self.process.wait()
