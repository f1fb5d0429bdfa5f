//! Whom Menshen trusts when it connects: the system's authorities, which `SSL_CERT_FILE` can replace.

use std::sync::Arc;

use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::CertificateDer;

#[expect(
    deprecated,
    reason = "the other provider runs start-up code in every process, and a hook is one for each call"
)]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

/// With none, every certificate is refused.
pub fn system_roots() -> Vec<CertificateDer<'static>> {
    rustls_native_certs::load_native_certs().certs
}
