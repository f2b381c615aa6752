"""Signing keys and a certificate authority."""

import ipaddress
import ssl
import uuid
from datetime import datetime, timedelta, timezone

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

ALGORITHMS = {
    "ES256": lambda: ec.generate_private_key(ec.SECP256R1()),
    "ES384": lambda: ec.generate_private_key(ec.SECP384R1()),
    "ES512": lambda: ec.generate_private_key(ec.SECP521R1()),
    "EdDSA": ed25519.Ed25519PrivateKey.generate,
    "RS256": lambda: rsa.generate_private_key(65537, 2048),
}


def new_key(algorithm="ES256"):
    return ALGORITHMS[algorithm]()


def pem(*keys, form=serialization.PrivateFormat.PKCS8, encryption=serialization.NoEncryption()):
    return b"".join(key.private_bytes(serialization.Encoding.PEM, form, encryption) for key in keys)


def public_pem(key):
    form = serialization.PublicFormat.SubjectPublicKeyInfo
    return key.public_key().public_bytes(serialization.Encoding.PEM, form)


def _name(text):
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])


def _alternative_name(host):
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


class Authority:
    """A CA that nothing trusts unless it is given `file`."""

    def __init__(self, directory, name=None):
        self._directory = directory
        self._key = new_key()
        self._name = name or f"Test CA {uuid.uuid4().hex[:8]}"
        constraints = x509.BasicConstraints(ca=True, path_length=None)
        self.file = self._write(self._certify(self._name, self._key, constraints, days_left=1))

    def issue(self, hosts=("127.0.0.1", "localhost"), days_left=1):
        """The files of a new certificate and of its key, good for a server or a client."""
        key = new_key()
        names = x509.SubjectAlternativeName([_alternative_name(host) for host in hosts])
        return self._write(self._certify(hosts[0], key, names, days_left)), self._write(pem(key))

    def server_context(self, require_client_certificate=False, **certificate):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*self.issue(**certificate))
        if require_client_certificate:
            context.verify_mode = ssl.CERT_REQUIRED
            context.load_verify_locations(self.file)
        return context

    def client_context(self):
        context = ssl.create_default_context(cafile=self.file)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Python 3.13's default, which demands key ids
        return context

    def _certify(self, subject, key, extension, days_left):
        now = datetime.now(timezone.utc)
        certificate = x509.CertificateBuilder(
            issuer_name=_name(self._name), subject_name=_name(subject), public_key=key.public_key(),
            serial_number=x509.random_serial_number(), not_valid_before=now - timedelta(days=30),
            not_valid_after=now + timedelta(days=days_left),
        ).add_extension(extension, critical=False).sign(self._key, hashes.SHA256())
        return certificate.public_bytes(serialization.Encoding.PEM)

    def _write(self, content):
        path = self._directory / f"{uuid.uuid4().hex[:8]}.pem"
        path.write_bytes(content)
        return path
