"""Runs engines with TLS certificates from a private CA, users, roles and document-level security."""

import base64
import secrets
import shutil
import ssl
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import bcrypt
import msgspec
import trustme
from cryptography.hazmat.primitives import serialization

from expander.demo.local_engine import DEFAULT_VERSION, install_engine
from tests.support.engines import java
from tests.support.engines.elastic import run_elasticsearch

SECURITY_PLUGIN_VERSION = "3.4.0.0"
PASSWORD = f"Aa1-{secrets.token_hex(12)}"


def make_auth_headers(user, password=PASSWORD):
    return {"authorization": f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"}


@dataclass
class SecuredEngine:
    engine_type: str
    ca_file: Path
    superuser: str
    url: str = ""

    def send_request(self, method, target, body=None):
        headers = {"content-type": "application/json", **make_auth_headers(self.superuser)}
        request = urllib.request.Request(
            self.url + target, body and msgspec.json.encode(body), headers, method=method
        )
        with urllib.request.urlopen(
            request, context=ssl.create_default_context(cafile=self.ca_file)
        ) as response:
            return msgspec.json.decode(response.read())

    def check_health(self, port):
        self.url = f"https://127.0.0.1:{port}"
        return self.send_request("GET", "/_cluster/health?wait_for_status=yellow&timeout=1s")

    def add_user(self, name, patterns, privileges, cluster=(), *, document_filter=None):
        """Create a user and a role called `name`. `document_filter` is a query for the readable documents."""
        query = document_filter and msgspec.json.encode(document_filter).decode()
        if self.engine_type == "Elasticsearch":
            indices = {"names": patterns, "privileges": privileges, **({"query": query} if query else {})}
            self.send_request(
                "PUT", f"/_security/role/{name}", {"cluster": list(cluster), "indices": [indices]}
            )
            self.send_request("PUT", f"/_security/user/{name}", {"password": PASSWORD, "roles": [name]})
            return
        api = "/_plugins/_security/api"
        indices = {"index_patterns": patterns, "allowed_actions": privileges, "dls": query or ""}
        role = {"cluster_permissions": list(cluster), "index_permissions": [indices]}
        self.send_request("PUT", f"{api}/roles/{name}", role)
        user = {"hash": _hash_password(), "opendistro_security_roles": [name]}
        self.send_request("PUT", f"{api}/internalusers/{name}", user)


def _hash_password():
    return bcrypt.hashpw(PASSWORD.encode(), bcrypt.gensalt(4)).decode()


def _create_certificates(ca_file):
    authority = trustme.CA()
    node = authority.issue_cert("127.0.0.1", common_name="node")
    authority.cert_pem.write_to_path(ca_file)
    key = serialization.load_pem_private_key(node.private_key_pem.bytes(), None).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return {"ca.pem": ca_file.read_bytes(), "node.pem": node.cert_chain_pems[0].bytes(), "node.key": key}


@contextmanager
def run_secured_elasticsearch(version, ca_file):
    secured = SecuredEngine("Elasticsearch", ca_file, "elastic")
    settings = {
        "xpack.license.self_generated.type": "trial",  # document-level security is a paid feature
        "xpack.security.http.ssl.enabled": True,
        "xpack.security.http.ssl.certificate": "node.pem",
        "xpack.security.http.ssl.key": "node.key",
    }
    files = _create_certificates(ca_file)
    with run_elasticsearch(
        version, settings=settings, files=files, password=PASSWORD, is_ready=secured.check_health
    ):
        yield secured


def _add_security_plugin(home):
    shutil.copytree(install_engine() / "libexec/opensearch", home)
    plugin = home / "plugins/opensearch-security"
    java.unpack_artifact(f"org.opensearch.plugin:opensearch-security:{SECURITY_PLUGIN_VERSION}", plugin)
    # The plugin is one release older than conda-forge's engine, which rejects any version mismatch.
    descriptor = plugin / "plugin-descriptor.properties"
    plugin_engine_version = SECURITY_PLUGIN_VERSION.rpartition(".")[0]
    lines = (f"opensearch.version={version}" for version in (plugin_engine_version, DEFAULT_VERSION))
    descriptor.write_text(descriptor.read_text().replace(*lines))


@contextmanager
def run_secured_opensearch(ca_file):
    secured = SecuredEngine("OpenSearch", ca_file, "admin")
    home = java.ensure_installed(f"secured-{DEFAULT_VERSION}-{SECURITY_PLUGIN_VERSION}", _add_security_plugin)
    with java.create_run_directory() as run_directory:
        config = shutil.copytree(home / "config", run_directory / "config")
        default_options = (config / "jvm.options").read_text().splitlines()
        retained_options = [
            option
            for option in default_options
            if not any(fragment in option for fragment in ("-Xms", "-Xmx", "logs/", "HeapDump"))
        ]
        (config / "jvm.options").write_text("\n".join([*java.FAST_STARTUP_JVM_OPTIONS, *retained_options]))
        for name, content in _create_certificates(ca_file).items():
            (config / name).write_bytes(content)
        security = shutil.copytree(
            home / "plugins/opensearch-security/config", config / "opensearch-security"
        )
        users = {
            "_meta": {"type": "internalusers", "config_version": 2},
            "admin": {"hash": _hash_password(), "backend_roles": ["admin"]},
        }
        (security / "internal_users.yml").write_bytes(msgspec.json.encode(users))
        settings = {
            "ssl.http.enabled": True,
            "allow_default_init_securityindex": True,
            "restapi.roles_enabled": ["all_access"],
        }
        for layer in ("http", "transport"):
            for pem_type, file in (("cert", "node.pem"), ("key", "node.key"), ("trustedcas", "ca.pem")):
                settings[f"ssl.{layer}.pem{pem_type}_filepath"] = file
        settings = {f"plugins.security.{name}": value for name, value in settings.items()}
        port = java.write_settings(config / "opensearch.yml", run_directory, settings)
        env = {
            "JAVA_HOME": str(java.get_jdk_home()),
            "OPENSEARCH_PATH_CONF": str(config),
            "OPENSEARCH_TMPDIR": str(run_directory),
        }
        with java.run_server(
            [home / "bin/opensearch"], run_directory, env, lambda: secured.check_health(port)
        ):
            yield secured
