//! Database URLs, as people paste them.

use fencepost::sql::Server;

#[test]
fn urls_are_read_with_their_defaults() {
    for (url, shown, tls) in [
        (
            " postgresql://me:hunter2@db.example/shop\n",
            "me@db.example:5432/shop",
            true,
        ),
        (
            "postgres://me:hun@ter2@localhost:6543/shop",
            "me@localhost:6543/shop",
            false,
        ),
        (
            "postgres://me@db.example/shop?sslmode=disable",
            "me@db.example:5432/shop",
            false,
        ),
        (
            "postgres://me@db.example/shop?sslmode=require&channel_binding=prefer",
            "me@db.example:5432/shop",
            true,
        ),
        (
            "postgres://me@localhost/shop?channel_binding=require",
            "me@localhost:5432/shop",
            true,
        ),
        (
            "postgres://me@db.example/shop?sslmode=verify-full&sslrootcert=system",
            "me@db.example:5432/shop",
            true,
        ),
        (
            "mysql://me@localhost/shop?ssl-ca=ca.pem",
            "me@localhost:3306/shop",
            true,
        ),
        (
            "MYSQL://m%C3%A9:hunter2@[::1]/my%20shop",
            "mé@::1:3306/my shop",
            false,
        ),
        (
            "mysql://me@127.0.0.1/shop?ssl-mode=REQUIRED",
            "me@127.0.0.1:3306/shop",
            true,
        ),
    ] {
        let server = Server::parse(url).unwrap();
        assert_eq!(
            (format!("{server:?}").as_str(), server.uses_tls()),
            (shown, tls)
        );
    }
}

#[test]
fn the_pools_of_neon_and_supabase_need_no_declaring() {
    for (address, is_pool) in [
        (
            "ep-a-1-pooler.eu.aws.neon.tech/db?sslmode=require&channel_binding=require",
            true,
        ),
        (
            "ep-a-1.eu.aws.neon.tech/db?sslmode=require&channel_binding=require",
            false,
        ),
        ("aws-0-eu-west-1.pooler.supabase.com:6543/db", true),
        ("aws-0-eu-west-1.pooler.supabase.com:5432/db", false),
        ("db.example:6543/db", false),
    ] {
        let server = Server::parse(&format!("postgresql://me:hunter2@{address}")).unwrap();
        assert_eq!(server.named_lock_obstacle().is_some(), is_pool, "{address}");
    }
}

#[test]
fn a_bad_url_names_its_fault_and_not_its_password() {
    for (url, cause) in [
        ("", "must start with"),
        ("me:hunter2@db.example/shop", "must start with"),
        ("redis://me:hunter2@db.example/0", "must start with"),
        ("mysql://me:hunter2@db.example", "no database"),
        ("mysql://:hunter2@db.example/shop", "no user"),
        ("mysql://me:hunter2@db.example:99999/shop", "port"),
        ("mysql://me:hunter2/x@db.example/shop", "percent-encode"),
        ("mysql://me:12?hunter2@db.example/shop", "percent-encode"),
        ("mysql://me:12#hunter2@db.example/shop", "percent-encode"),
        ("mysql://me:hunter2%ff@db.example/shop", "%25"),
        (
            "postgres://me@db.example/shop?password=hunter2",
            "password is not supported",
        ),
        (
            "postgres://me:hunter2@db.example/shop?sslmode=prefer",
            "require or disable",
        ),
        (
            "postgres://me:hunter2@db.example/shop?channel_binding=require&sslmode=disable",
            "channel_binding needs TLS",
        ),
    ] {
        let message = Server::parse(url).unwrap_err().message;
        assert!(
            message.contains(cause) && !message.contains("hunter2"),
            "{url}: {message}"
        );
    }
}
