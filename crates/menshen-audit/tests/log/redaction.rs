//! Redaction both ways: secrets go, and everything else stays as it was.
//! In the examples, `«…»` marks exactly what must be replaced.

use std::fs;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::Scratch;

const SECRETS: &str = r#"
export API_KEY=«abc123» && PGPASSWORD=«hunter» psql; STRIPE_KEY=«x1» make
DB_PASSWORD="«two words»" DB_PASS='«it;s»' TOKEN=«a\&b» run
docker run -e "MYSQL_ROOT_PASSWORD=«a b;c»" -e GITHUB_TOKEN=«门神» mysql
sh -c "TOKEN=«abc» rm -r x"; sh -c "TOKEN=$T PASSWORD=«abc» make"
printf 'A=1\nSECRET=«abc»\nB=2'
password: «correct horse battery»
connect(host="db", password="«p\"w»", apiKey = '«k»')
config['client_secret'] = "«abc»"; db.password=«s3cret»
curl -d '{"user": "ann", "password": "«hunter2»", "accessToken":"«t»"}' h
curl -d "{\"password\": \"«hunter2»\", \"a\": 1}" h
app --password «hunter2» --token=«abc» --api-key "«a b»" --verbose
aws configure set aws_secret_access_key «/Xy1+abc/def»
mysql -u root -p«hunter2» shop; mysqldump -p'«a b»' shop; mkdir -pv x
sshpass -p «hunter2» ssh -p 22 host mysql -p«other»
redis-cli -h db -a «hunter2» ping && docker login -u ann -p «hunter2»
curl -H 'Accept: a; q=1' -u ann:«hunter2» h; curl --user "ann:«a b»" h; curl -u «key123»: h
gh secret set NPM_TOKEN --body «abc»
curl -H "Authorization: Bearer «abc»" -H 'X-Api-Key: «def»' -H "X-Auth-Token:«ghi»" h
curl -H "Cookie: «a=1; b=2»" -H 'Authorization: Basic «YW5uOnB3»' h
fetch(u, {headers: {"Authorization": "Bearer «abc»"}})
sent Bearer «abc123def456» and Basic «YW5uOmh1bnRlcg==»
psql postgres://ann:«p@ss:w»@db:5432/shop redis://:«pw»@cache
git clone https://«0123456789abcdef0123456789abcdef»@git.example/a.git
curl 'https://h.example/?q=1&access_token=«abc»&key=«def»&sig=«a%2B»#top'
echo «eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2lnbmF0dXJl».
CREATE USER ann WITH PASSWORD '«hunter2»'; ALTER USER bob identified by "«a b»";
echo "-----BEGIN RSA PRIVATE KEY-----«\nMIIEowIBAAKCAQEAx1y2z3\nab==\n»-----END RSA PRIVATE KEY-----" > k
echo -----BEGIN PRIVATE KEY-----« MIIEowIBAAKCAQEAx1y2z3» && rm x
"#;

const HARMLESS: &str = r#"
git checkout 3f786850e387550fdab836ed7e6dc881de23001b && git log -p -u origin:main
mkdir -p src/token && cat src/secret.rs:12 ~/.aws/credentials
TOKEN=$GITHUB_TOKEN API_KEY="${KEY}" SECRET=$(cat f) PASSWORD=`pass db` run
curl -H "Authorization: Bearer $TOKEN" -u "$USER:$PASS" "https://ann:$PW@h/?token=$T"
grep "API_KEY=" .env | grep -v "x"; grep -E 'TOKEN=|SECRET=' .env
docker login --password-stdin; psql --no-password shop; app --token-file t --max-tokens 100
mysql -u root -p shop; docker run -u 1000:1000 -p 80:80 mysql
GOOGLE_APPLICATION_CREDENTIALS=/etc/app/key.json PWD=x USE_TOKEN=true run
sorted(rows, key=len); client(api_key=api_key, token=self.token, secret=os.environ["S"])
fn login(password: &str, token: Token) { let token = lexer.next(); if token == other {} }
interface A { token: string; secret: Option<String> }
git commit -m "fix token: refresh it early, add Bearer authentication and Basic TypeScript"
pip install sk-learn-model-v2-final; echo $npm_config_fetch_retry_maxtimeout_milliseconds
git clone ssh://git@git.example/a.git http://localhost:3000/@scope/x
grep -l -- "-----BEGIN PRIVATE KEY-----" *.pem
token: ${{ secrets.GITHUB_TOKEN }}
API_KEY=<your-key> app --token "{{token}}"
"#;

fn is_secret_name(name: &str) -> bool {
    name.ends_with("KEY")
}

fn redact(value: &Value) -> Value {
    Scratch::new().redactor(&is_secret_name).value(value)
}

#[test]
fn secrets_in_text_are_replaced_and_nothing_else() {
    let log = Scratch::new();
    let redactor = log.redactor(&is_secret_name);
    // Built here, so that secret scanners do not flag this file.
    let prefixes = [
        "sk-",
        "sk-ant-",
        "sk_live_",
        "ghp_",
        "github_pat_",
        "glpat-",
        "AKIA",
        "xoxb-",
        "AIza",
        "npm_",
        "hf_",
    ];
    let tokens = prefixes.map(|prefix| format!("use ${{A:-«{prefix}{}»}} now", "A1b2".repeat(9)));
    for example in SECRETS.lines().chain(tokens.iter().map(String::as_str)) {
        let parts = example.split(['«', '»']).enumerate();
        let expected: String = parts
            .map(|(n, part)| if n % 2 == 1 { redactor.conceal(part) } else { part.to_owned() })
            .collect();
        assert_eq!(redactor.text(&example.replace(['«', '»'], "")), expected);
    }
}

#[test]
fn ordinary_text_is_untouched_and_needs_no_key() {
    let log = Scratch::new();
    for example in HARMLESS.lines() {
        assert_eq!(log.redactor(&is_secret_name).text(example), example);
    }
    assert!(!log.folder.exists());
}

#[test]
fn values_under_secret_keys_are_replaced() {
    let value = json!({
        "apiKey": "hunter", "client-secret": "hunter", "db": [{ "PASSWORD": 987654321987654321_u64 }],
        "credentials": { "a": "hunter" }, "argv": ["--token", "hunter", "keep"], "command": "TOKEN=hunter x",
        "env": [{ "name": "STRIPE_KEY", "value": "hunter" }], "https://a:hunter@h": 1,
    });
    let stored = redact(&value).to_string();
    assert!(!stored.contains("hunter") && !stored.contains("987654321987654321") && stored.contains("keep"));
    let harmless =
        json!({ "key": "Enter", "max_tokens": 5, "token": "$TOKEN", "secret": true, "path": "a/b" });
    assert_eq!(redact(&harmless), harmless);
}

#[test]
fn markers_are_equal_only_for_the_same_secret_in_the_same_log() {
    let (log, other) = (Scratch::new(), Scratch::new());
    let marker = |log: &Scratch, secret| log.redactor(&is_secret_name).conceal(secret);
    assert_eq!(marker(&log, "a"), marker(&log, "a"));
    assert_ne!(marker(&log, "a"), marker(&log, "b"));
    assert_ne!(marker(&log, "a"), marker(&other, "a"));
}

#[test]
fn a_secret_is_removed_even_without_a_usable_key() {
    let log = Scratch::filled(1, u64::MAX);
    fs::write(log.folder.join("redaction.key"), "short").unwrap();
    assert_eq!(log.redactor(&is_secret_name).text("TOKEN=abc x"), "TOKEN=[secret] x");
}

#[test]
fn a_long_string_becomes_its_size_hash_and_a_head_that_splits_no_secret() {
    for padding in 480..515 {
        let text = format!("{} postgres://ann:QQQQQQQQ@db {}", "a".repeat(padding), "é".repeat(3000));
        let stored = redact(&json!(text));
        assert_eq!(stored["size"], text.len());
        assert_eq!(stored["sha256"], hex::encode(Sha256::digest(&text)));
        let head = stored["head"].as_str().unwrap();
        assert!(head.starts_with("aaa") && head.len() < 600 && !head.contains('Q'), "{head}");
    }
}

#[test]
fn huge_values_are_bounded_and_do_not_crowd_out_their_neighbours() {
    let long = json!(vec![0; 20_000]);
    let wide = json!(vec![vec!["x".repeat(1000); 20]; 20]);
    let deep = (0..120).fold(json!(1), |inner, _| json!([inner]));
    for huge in [long, wide, deep] {
        let stored = redact(&json!({ "a": huge, "b": huge, "command": "rm x" }));
        assert_eq!(stored["command"], "rm x");
        assert!(stored.to_string().len() < 80 << 10 && stored["a"].to_string().contains("sha256"));
    }
}

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "TOKEN", "password", "--token", "Cookie", "Bearer", "mysql ", "curl ", "-p", "-u", "://", "@", "eyJ", "SG.",
    "sk-", "-----BEGIN PRIVATE KEY-----", "=", ":", ": ", " ", "\"", "'", "\\", "\\n", "\n", "$", "?", "(", ".",
    "门", "é", "a", "abcdefgh12345678",
];

#[test]
fn any_text_can_be_redacted() {
    let log = Scratch::new();
    let redactor = log.redactor(&is_secret_name);
    let mut rng = fastrand::Rng::with_seed(4);
    for _ in 0..30_000 {
        let text: String = (0..rng.usize(..14)).map(|_| *rng.choice(PIECES).unwrap()).collect();
        redactor.value(&json!({ &text: text }));
    }
}

#[test]
fn repetitive_text_takes_linear_time() {
    let log = Scratch::new();
    let redactor = log.redactor(&is_secret_name);
    let units = [
        "TOKEN=\"",
        "token=$",
        "token: a ",
        "Cookie: $",
        "://a",
        "eyJ.",
        "-----BEGIN PRIVATE KEY",
        "curl -u",
        "\\",
        "-token ",
        "Bearer a/",
        "?key=$",
        "PASSWORD '",
    ];
    for unit in units {
        let (text, start) = (unit.repeat(200_000 / unit.len()), Instant::now());
        redactor.text(&text);
        // A quadratic pass takes minutes.
        assert!(start.elapsed() < Duration::from_secs(5), "{unit}");
    }
}
