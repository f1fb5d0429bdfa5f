//! A length of time as people write it: "500ms", "1m", "24h", "7d".

use std::borrow::Cow;
use std::str::FromStr;
use std::time::Duration;

use jiff::{Span, SpanRelativeTo};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const LONGEST: Duration = Duration::from_hours(100 * 366 * 24);

#[derive(Clone, Copy, Debug)]
pub struct Period(pub Duration);

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let signed =
            text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
        let length = signed.ok().and_then(|signed| Duration::try_from(signed).ok());
        let length = length.filter(|length| (Duration::from_millis(1)..=LONGEST).contains(length));
        length
            .map(Self)
            .ok_or_else(|| format!("`{text}` is not a length of time, such as 30s, 15m, 24h or 7d"))
    }
}

impl Serialize for Period {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&format!("{:#}", jiff::SignedDuration::try_from(self.0).unwrap_or_default()))
    }
}

impl<'de> Deserialize<'de> for Period {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

impl schemars::JsonSchema for Period {
    fn schema_name() -> Cow<'static, str> {
        "Period".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "type": "string", "examples": ["30s", "15m", "24h", "7d"] })
    }
}
