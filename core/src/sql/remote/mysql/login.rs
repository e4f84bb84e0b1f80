//! The handshake: TLS, then `caching_sha2_password` or `mysql_native_password`.

use std::io;

use mysql_common::auth::plugins::caching_sha2_password::scramble_sha256;
use mysql_common::auth::plugins::mysql_native_password::scramble_native;
use mysql_common::collations::CollationId;
use mysql_common::constants::CapabilityFlags;
use mysql_common::crypto::rsa::{GetRandom, Pkcs1OaepPadding, PublicKey};
use mysql_common::io::ParseBuf;
use mysql_common::num_bigint::BigUint;
use mysql_common::packets::{
    AuthPlugin, AuthSwitchRequest, HandshakePacket, HandshakeResponse, SslRequest,
};
use mysql_common::proto::MySerialize;
use pkcs1::der::{Decode, pem};

use super::super::driver::{no_tls, unavailable};
use super::super::{Server, Socket};
use super::packets::{Inbox, MAX_PACKET_BYTES, frame, send};
use super::reply::{ERROR, OK, malformed, refusal};
use crate::sql::SqlError;

const CAPABILITIES: CapabilityFlags = CapabilityFlags::CLIENT_PROTOCOL_41
    .union(CapabilityFlags::CLIENT_LONG_PASSWORD)
    .union(CapabilityFlags::CLIENT_SECURE_CONNECTION)
    .union(CapabilityFlags::CLIENT_PLUGIN_AUTH)
    .union(CapabilityFlags::CLIENT_CONNECT_WITH_DB)
    .union(CapabilityFlags::CLIENT_TRANSACTIONS)
    // An UPDATE then counts the rows that it matched, as it does elsewhere.
    .union(CapabilityFlags::CLIENT_FOUND_ROWS);
/// Told this, `mysql_common` asks for utf8mb4.
const OLDEST_SERVER: (u16, u16, u16) = (5, 7, 0);

const SWITCH_PLUGIN: u8 = 0xfe;
const MORE_DATA: u8 = 0x01;
const SEND_PUBLIC_KEY: u8 = 0x02;
const PASSWORD_CACHED: u8 = 0x03;
const PASSWORD_NEEDED: u8 = 0x04;
/// What OAEP padding with SHA-1 takes of an RSA block.
const PADDING_BYTES: usize = 42;

type Nonce = [u8; 20];

struct Login<'a> {
    socket: Box<dyn Socket>,
    inbox: Inbox,
    server: &'a Server,
}

pub(super) async fn log_in(
    socket: Box<dyn Socket>,
    server: &Server,
) -> Result<(Box<dyn Socket>, Inbox), SqlError> {
    let mut login = Login {
        socket,
        inbox: Inbox::default(),
        server,
    };
    let packet = login.receive().await?;
    let greeting = greeting(&packet).map_err(unavailable)?;
    let mut capabilities = CAPABILITIES;
    let mut sequence = login.inbox.next_sequence();
    if server.tls {
        if !greeting
            .capabilities()
            .contains(CapabilityFlags::CLIENT_SSL)
        {
            return Err(no_tls());
        }
        capabilities |= CapabilityFlags::CLIENT_SSL;
        login = login.start_tls(capabilities).await?;
        sequence = sequence.wrapping_add(1);
    }
    // If the account has another plugin than this one, the server asks for a switch.
    let plugin = match greeting.auth_plugin() {
        Some(AuthPlugin::MysqlNativePassword) => AuthPlugin::MysqlNativePassword,
        _ => AuthPlugin::CachingSha2Password,
    };
    let nonce = nonce(&greeting.nonce())?;
    let response = HandshakeResponse::new(
        Some(scramble(&plugin, &nonce, &server.password)),
        OLDEST_SERVER,
        Some(server.user.as_bytes()),
        Some(server.database.as_bytes()),
        Some(plugin),
        capabilities,
        None,
        MAX_PACKET_BYTES,
    );
    login.send(sequence, &serialize(&response)).await?;
    login.authenticate(nonce).await?;
    Ok((login.socket, login.inbox))
}

impl Login<'_> {
    async fn start_tls(mut self, capabilities: CapabilityFlags) -> Result<Self, SqlError> {
        let collation = CollationId::UTF8MB4_GENERAL_CI as u8;
        self.answer(&serialize(&SslRequest::new(
            capabilities,
            MAX_PACKET_BYTES,
            collation,
        )))
        .await?;
        Ok(Self {
            socket: self.socket.start_tls().await.map_err(unavailable)?,
            // Whatever came in the clear must not pass for something that came through TLS.
            inbox: Inbox::default(),
            server: self.server,
        })
    }

    async fn authenticate(&mut self, mut challenge: Nonce) -> Result<(), SqlError> {
        let mut packet = self.receive().await?;
        if packet.first() == Some(&SWITCH_PLUGIN) {
            let switch: AuthSwitchRequest = ParseBuf(&packet).parse(()).map_err(unavailable)?;
            let plugin = switch.auth_plugin();
            check_plugin(&plugin)?;
            challenge = nonce(switch.plugin_data())?;
            self.answer(&scramble(&plugin, &challenge, &self.server.password))
                .await?;
            packet = self.receive().await?;
        }
        if packet == [MORE_DATA, PASSWORD_NEEDED] {
            self.send_password(&challenge).await?;
            packet = self.receive().await?;
        } else if packet == [MORE_DATA, PASSWORD_CACHED] {
            packet = self.receive().await?;
        }
        match packet.first() {
            Some(&OK) => Ok(()),
            _ => Err(unavailable(malformed())),
        }
    }

    /// The first login since the server started needs the password itself.
    async fn send_password(&mut self, challenge: &Nonce) -> Result<(), SqlError> {
        let password = [self.server.password.as_bytes(), &[0]].concat();
        if self.server.tls {
            return self.answer(&password).await;
        }
        self.answer(&[SEND_PUBLIC_KEY]).await?;
        let packet = self.receive().await?;
        let key = packet.strip_prefix(&[MORE_DATA]).and_then(public_key);
        let key = key.ok_or_else(|| unavailable("the server's RSA key cannot be read"))?;
        if password.len() + PADDING_BYTES > key.num_octets() {
            return Err(unavailable(
                "the password is too long for the server's RSA key: use TLS",
            ));
        }
        let masked: Vec<u8> = password
            .iter()
            .zip(challenge.iter().cycle())
            .map(|(a, b)| a ^ b)
            .collect();
        let sealed = key.encrypt_block(masked, Pkcs1OaepPadding::new(GetRandom));
        self.answer(&sealed.map_err(unavailable)?).await
    }

    async fn receive(&mut self) -> Result<Vec<u8>, SqlError> {
        let packet = self
            .inbox
            .receive(&mut self.socket)
            .await
            .map_err(unavailable)?;
        match packet.as_slice() {
            [ERROR, body @ ..] => Err(refusal(body)),
            _ => Ok(packet),
        }
    }

    async fn answer(&mut self, payload: &[u8]) -> Result<(), SqlError> {
        self.send(self.inbox.next_sequence(), payload).await
    }

    async fn send(&mut self, sequence: u8, payload: &[u8]) -> Result<(), SqlError> {
        send(&mut self.socket, &frame(sequence, payload))
            .await
            .map_err(unavailable)
    }
}

fn greeting(packet: &[u8]) -> io::Result<HandshakePacket<'_>> {
    // The nonce's length stands 20 bytes after the version. mysql_common overflows on a large one.
    let after_version = packet.iter().skip(1).skip_while(|byte| **byte != 0).skip(1);
    match after_version.copied().nth(20) {
        Some(0..128) => ParseBuf(packet).parse(()),
        _ => Err(malformed()),
    }
}

fn nonce(bytes: &[u8]) -> Result<Nonce, SqlError> {
    bytes.try_into().map_err(|_| unavailable(malformed()))
}

fn check_plugin(plugin: &AuthPlugin<'_>) -> Result<(), SqlError> {
    match plugin {
        AuthPlugin::CachingSha2Password | AuthPlugin::MysqlNativePassword => Ok(()),
        other => Err(unavailable(format!(
            "the account uses {}; caching_sha2_password and mysql_native_password are supported",
            String::from_utf8_lossy(other.as_bytes())
        ))),
    }
}

/// An empty password is sent as nothing.
fn scramble(plugin: &AuthPlugin<'_>, nonce: &Nonce, password: &str) -> Vec<u8> {
    let scrambled = match plugin {
        AuthPlugin::MysqlNativePassword => {
            scramble_native(nonce, password.as_bytes()).map(Vec::from)
        }
        _ => scramble_sha256(nonce, password.as_bytes()).map(Vec::from),
    };
    scrambled.unwrap_or_default()
}

/// `mysql_common` has a reader for this, which panics on a damaged key.
fn public_key(text: &[u8]) -> Option<PublicKey> {
    let (_label, der) = pem::decode_vec(text).ok()?;
    let info = spki::SubjectPublicKeyInfoRef::from_der(&der).ok()?;
    let key = pkcs1::RsaPublicKey::from_der(info.subject_public_key.as_bytes()?).ok()?;
    let (modulus, exponent) = (key.modulus.as_bytes(), key.public_exponent.as_bytes());
    // A huge key would stall the caller.
    (modulus.len() <= 1024 && exponent.len() <= 8).then(|| {
        PublicKey::new(
            BigUint::from_bytes_be(modulus),
            BigUint::from_bytes_be(exponent),
        )
    })
}

fn serialize(packet: &impl MySerialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    packet.serialize(&mut bytes);
    bytes
}
