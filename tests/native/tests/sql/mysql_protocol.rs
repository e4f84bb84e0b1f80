//! What a current MySQL server cannot be made to say, said by a scripted one: version 9 has no
//! `mysql_native_password`, and none sends damaged packets.

use fencepost::sql::{
    Row, Rows, Sql, SqlError, SqlErrorKind, Statement, Value, decode_mysql_reply,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use crate::fixture::{fails, session};

const NONCE: &[u8] = b"0123456789abcdefghij";
/// SHA1("secret") XOR SHA1(NONCE, SHA1(SHA1("secret"))), computed with Python's hashlib.
const NATIVE_PROOF: &[u8] =
    b"\xf5\xca\xc3\xf3\xb3\xdf\x21\x33\xfe\xb5\x7d\xb6\x82\xc7\x1e\x6e\xd4\x33\xa9\x88";
const OK: &[u8] = &[0, 0, 0, 2, 0, 0, 0];

fn frame(packets: &[&[u8]]) -> Vec<u8> {
    let framed = packets
        .iter()
        .map(|packet| [&(packet.len() as u32).to_le_bytes(), *packet].concat());
    framed.flatten().collect()
}

fn greeting(plugin: &str) -> Vec<u8> {
    let flags = b"\0\x08\x82\xff\x02\0\x08\0\x15\0\0\0\0\0\0\0\0\0\0";
    [
        b"\x0a8.0.0\0\x01\0\0\0",
        &NONCE[..8],
        flags,
        &NONCE[8..],
        b"\0",
        plugin.as_bytes(),
        b"\0",
    ]
    .concat()
}

fn switch_to(plugin: &str) -> Vec<u8> {
    [b"\xfe", plugin.as_bytes(), b"\0", NONCE, b"\0"].concat()
}

/// The column `n` of type BIGINT, with the rows 7 and NULL.
fn result_set() -> [&'static [u8]; 6] {
    let column = b"\x03def\0\0\0\x01n\0\x0c\x3f\0\x14\0\0\0\x08\0\0\0\0\0";
    let end = b"\xfe\0\0\x02\0";
    [b"\x01", column, end, b"\x017", b"\xfb", end]
}

/// Runs a query against a server that says `login`, and then OK to every statement. Also returns
/// all that the client sent.
async fn query_after(login: &[&[u8]], parameters: &str) -> (Result<Rows, SqlError>, Vec<u8>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!(
        "mysql://user:secret@{}/shop{parameters}",
        listener.local_addr().unwrap()
    );
    let client = async { session(&url).query(Statement::read("DO 1")).await };
    let server = async {
        let (mut socket, _) = listener.accept().await.unwrap();
        let mut heard = Vec::new();
        for packet in login.iter().chain(std::iter::repeat(&OK)) {
            socket.write_all(&frame(&[packet])).await.unwrap();
            let Ok(header) = socket.read_u32_le().await else {
                break;
            };
            let mut answer = vec![0; header as usize & 0xff_ffff];
            socket.read_exact(&mut answer).await.unwrap();
            heard.extend(answer);
        }
        heard
    };
    tokio::join!(client, server)
}

fn contains(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}

#[tokio::test]
async fn a_native_password_is_proved_at_once_or_after_a_switch() {
    let (native, sha2) = (
        greeting("mysql_native_password"),
        greeting("caching_sha2_password"),
    );
    for login in [
        &[&native[..]][..],
        &[&sha2, &switch_to("mysql_native_password")],
    ] {
        let (outcome, heard) = query_after(login, "").await;
        outcome.unwrap();
        assert!(contains(&heard, NATIVE_PROOF));
    }
}

#[tokio::test]
async fn the_password_is_never_sent_in_the_clear() {
    let hello = greeting("caching_sha2_password");
    let damaged_key = b"\x01-----BEGIN PUBLIC KEY-----\nMIIB\n-----END PUBLIC KEY-----\n";
    for (login, parameters, cause) in [
        (&[&hello[..]][..], "?sslmode=require", "offers no TLS"),
        (
            &[&hello, &switch_to("mysql_clear_password")],
            "",
            "mysql_clear_password",
        ),
        (&[&hello, b"\x01\x04", damaged_key], "", "RSA key"),
    ] {
        let (outcome, heard) = query_after(login, parameters).await;
        assert!(
            fails(outcome, SqlErrorKind::Unavailable)
                .message
                .contains(cause)
        );
        assert!(!contains(&heard, b"secret"));
    }
}

#[tokio::test]
async fn a_damaged_greeting_is_an_error_or_harmless() {
    for damaged in damage(&greeting("caching_sha2_password")) {
        if let (Err(error), _) = query_after(&[&damaged], "").await {
            assert_eq!(error.kind, SqlErrorKind::Unavailable);
        }
    }
}

#[test]
fn a_damaged_reply_never_panics_and_a_short_one_is_never_whole() {
    let whole = frame(&result_set());
    let rows = decode_mysql_reply(&whole).unwrap().unwrap();
    assert_eq!(
        rows.rows,
        [Row(vec![Value::Int(7)]), Row(vec![Value::Null])]
    );
    for damaged in damage(&whole) {
        let decoded = decode_mysql_reply(&damaged);
        assert!(damaged.len() == whole.len() || decoded == Ok(None));
    }
    let file_request = decode_mysql_reply(&frame(&[b"\xfbdata.csv"]));
    fails(file_request, SqlErrorKind::Unavailable);
}

/// Every prefix of `bytes`, and every change of one byte to a value that has a meaning of its own.
fn damage(bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    (0..bytes.len()).flat_map(move |at| {
        let changed = [0x00, 0x80, 0xfb, 0xfe, 0xff]
            .map(|byte| [&bytes[..at], &[byte], &bytes[at + 1..]].concat());
        changed.into_iter().chain([bytes[..at].to_vec()])
    })
}
