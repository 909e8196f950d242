"""A test certificate authority."""

import trustme


def write_certificates(directory, *clients):
    """Write ca.pem, and NAME.pem with NAME.key for `server` and each client."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(directory / "ca.pem")
    for name in ("server", *clients):
        issued = authority.issue_cert("127.0.0.1", "localhost", common_name=name)
        issued.cert_chain_pems[0].write_to_path(directory / f"{name}.pem")
        issued.private_key_pem.write_to_path(directory / f"{name}.key")
