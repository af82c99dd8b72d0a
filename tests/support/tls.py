import ssl
import subprocess


def loopback_tls(folder, monkeypatch):
    """A server's context, with a new certificate for 127.0.0.1 that git trusts."""
    cert, key = folder / "loopback.pem", folder / "loopback.key"
    options = "-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=127.0.0.1"
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key]
    subprocess.run(["openssl", "req", *options.split(), *files], check=True, capture_output=True)
    monkeypatch.setenv("GIT_SSL_CAINFO", str(cert))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(cert, key)
    return context
