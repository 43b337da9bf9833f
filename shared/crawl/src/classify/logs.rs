//! Web server and AWS logs, whose columns are those that their makers document.
use std::sync::LazyLock;

use regex_lite::Regex;

use crate::shape::{Format, Lines, Reading, Shape};
use lakereflex_schema::types::{Field, Type};

const LINES_TRIED: usize = 20;

/// Each column is `name`, or `name:type`. In a layout, `_` is a column with no spaces, `q` one in quotes,
/// `t` a time in brackets, `h` two for a host and its port, and `r` three for a request.
/// The columns after `|` came later, and older logs lack them.
struct Log {
    format: Format,
    /// What the first column, or the whole line, must start with.
    start: &'static str,
    layout: &'static str,
    columns: &'static str,
}

const LOGS: [Log; 6] = [
    Log {
        format: Format::Alb,
        start: r"(?:https?|h2|grpcs|wss?) \d{4}-\d\d-\d\dT",
        layout: "___hh_______rq___q|qq__qqqqqqq_",
        columns: "type time elb client_ip client_port:int target_ip target_port:int request_processing_time:double \
            target_processing_time:double response_processing_time:double elb_status_code:int target_status_code:int \
            received_bytes:bigint sent_bytes:bigint request_verb request_url request_proto user_agent ssl_cipher \
            ssl_protocol target_group_arn trace_id domain_name chosen_cert_arn matched_rule_priority \
            request_creation_time actions_executed redirect_url error_reason target_port_list target_status_code_list \
            classification classification_reason conn_trace_id",
    },
    Log {
        format: Format::Nlb,
        start: r"tls \d\.\d \d{4}-\d\d-\d\dT",
        layout: "_____hh___________|____",
        columns: "type version time elb listener_id client_ip client_port:int target_ip target_port:int \
            tcp_connection_time_ms:double tls_handshake_time_ms:double received_bytes:bigint sent_bytes:bigint \
            incoming_tls_alert cert_arn certificate_serial tls_cipher_suite tls_protocol_version tls_named_group \
            domain_name alpn_fe_protocol alpn_be_protocol alpn_client_preference_list tls_connection_creation_time",
    },
    Log {
        format: Format::Elb,
        start: r"\d{4}-\d\d-\d\dT[\d:.]+Z [^ ]+ [^ ]+:\d+ ",
        layout: "__hh_______r|q__",
        columns: "time elb client_ip client_port:int backend_ip backend_port:int request_processing_time:double \
            backend_processing_time:double response_processing_time:double elb_status_code:int backend_status_code:int \
            received_bytes:bigint sent_bytes:bigint request_verb request_url request_proto user_agent ssl_cipher \
            ssl_protocol",
    },
    Log {
        format: Format::S3Access,
        start: r"[^ ]+ [^ ]+ \[\d\d/",
        layout: "__t_____q______qq_|________",
        columns: "bucket_owner bucket time remote_ip requester request_id operation key request_uri http_status:int \
            error_code bytes_sent:bigint object_size:bigint total_time:bigint turnaround_time:bigint referrer user_agent \
            version_id host_id signature_version cipher_suite authentication_type host_header tls_version \
            access_point_arn acl_required",
    },
    Log {
        format: Format::CombinedApache,
        start: r"[^ ]+ [^ ]+ [^ ]+ \[\d\d/",
        layout: "___tq__qq",
        columns: "client_ip ident auth time request status:int bytes:bigint referrer user_agent",
    },
    Log {
        format: Format::Apache,
        start: r"[^ ]+ [^ ]+ [^ ]+ \[\d\d/",
        layout: "___tq__",
        columns: "client_ip ident auth time request status:int bytes:bigint",
    },
];

const CLOUDTRAIL: &str = "eventversion useridentity:struct<type:string,principalid:string,arn:string,accountid:string,\
    invokedby:string,accesskeyid:string,username:string,sessioncontext:struct<attributes:struct<mfaauthenticated:string,\
    creationdate:string>,sessionissuer:struct<type:string,principalid:string,arn:string,accountid:string,username:string>>> \
    eventtime eventsource eventname awsregion sourceipaddress useragent errorcode errormessage requestparameters \
    responseelements additionaleventdata requestid eventid resources:array<struct<arn:string,accountid:string,type:string>> \
    eventtype apiversion readonly recipientaccountid serviceeventdetails sharedeventid vpcendpointid eventcategory \
    tlsdetails:struct<tlsversion:string,ciphersuite:string,clientprovidedhostheader:string>";

/// The columns of CloudFront's and VPC flow logs that are not strings. Their files name their own columns.
const NUMBERS: &str = "date:date sc-bytes:bigint sc-status:int cs-bytes:bigint time-taken:double c-port:int \
    time-to-first-byte:double sc-content-len:bigint sc-range-start:bigint sc-range-end:bigint version:int srcport:int \
    dstport:int protocol:int packets:bigint bytes:bigint start:bigint end:bigint tcp-flags:int traffic-path:int";
const FLOW_COLUMNS: [&str; 8] =
    ["srcaddr", "dstaddr", "srcport", "dstport", "interface-id", "log-status", "account-id", "pkt-srcaddr"];

static PATTERNS: LazyLock<Vec<(&Log, Regex, Regex)>> = LazyLock::new(|| {
    LOGS.iter()
        .filter_map(|log| Some((log, Regex::new(&format!("^{}", log.start)).ok()?, Regex::new(&log.pattern()).ok()?)))
        .collect()
});

fn fields(columns: &str) -> Vec<Field> {
    let field = |column: &str| {
        let (name, kind) = column.split_once(':').unwrap_or((column, "string"));
        Field::new(name, Type::parse(kind, &str::to_owned))
    };
    columns.split_whitespace().map(field).collect()
}

impl Log {
    /// In syntax that Java reads alike. Columns that AWS adds later are passed over.
    fn pattern(&self) -> String {
        let part = |code: char| match code {
            // A choice inside a repetition would overflow Java's stack on a long value.
            'q' => r#"(?:"([^"\\]*(?:\\.[^"\\]*)*)"|-)"#,
            't' => r"\[([^\]]*)\]",
            'h' => r"(?:([^ ]*):(\d+)|-)",
            'r' => r#""([^ ]*) (.*?) ([^ "]*) ?""#,
            _ => "([^ ]*)",
        };
        let (always, later) = self.layout.split_once('|').unwrap_or((self.layout, ""));
        let later: String = later
            .chars()
            .map(|code| format!("(?: {}", part(code)))
            .chain(later.chars().map(|_| ")?".to_owned()))
            .collect();
        format!("^{}{later}(?: .*)?$", always.chars().map(part).collect::<Vec<_>>().join(" "))
    }
}

pub fn cloudtrail(text: &[u8]) -> Option<Shape> {
    let start: String = String::from_utf8_lossy(&text[..text.len().min(8192)]).split_whitespace().collect();
    // S3's own events have the same keys, and a source such as `aws:s3`.
    let has_keys =
        [r#""eventVersion":"#, r#""userIdentity":"#, r#""eventSource":"#].iter().all(|key| start.contains(key));
    let is_trail = start.starts_with(r#"{"Records":["#) && has_keys && !start.contains(r#""eventSource":"aws:"#);
    is_trail.then(|| Shape::new(Format::Cloudtrail, Reading::CloudTrail, fields(CLOUDTRAIL)))
}

fn with_named_columns(format: Format, names: &str, delimiter: char, skip: usize) -> Shape {
    let numbers = fields(NUMBERS);
    let field = |name: &str| {
        numbers
            .iter()
            .find(|field| field.key == name)
            .cloned()
            .unwrap_or_else(|| Field::new(name, Type::leaf("string")))
    };
    let reading = Reading::Delimited(Lines { delimiter, quote: None, has_backslash: false, skip });
    Shape { has_header: true, ..Shape::new(format, reading, names.split_whitespace().map(field).collect()) }
}

pub fn shape(text: &[u8], is_whole: bool) -> Option<Shape> {
    let lines = text.split_inclusive(|byte| *byte == b'\n').filter(|line| is_whole || line.ends_with(b"\n"));
    let lines: Vec<_> = lines.take(LINES_TRIED).map(|line| String::from_utf8_lossy(line.trim_ascii_end())).collect();
    let first = lines.first()?;
    if let Some(names) =
        lines.get(1).and_then(|line| line.strip_prefix("#Fields:")).filter(|names| names.contains("x-edge-"))
    {
        return Some(with_named_columns(Format::Cloudfront, names, '\t', 2));
    }
    if first.split(' ').filter(|name| FLOW_COLUMNS.contains(name)).count() >= 2 {
        return Some(with_named_columns(Format::VpcFlow, first, ' ', 1));
    }
    // Most text has no such time near its start, and so is spared the patterns.
    if !lines.iter().any(|line| line.contains(" [") || line.contains('T') && line.contains(':') && line.contains(' ')) {
        return None;
    }
    PATTERNS.iter().find_map(|(log, start, whole)| {
        let fitting = lines.iter().filter(|line| start.is_match(line) && whole.is_match(line)).count();
        (fitting * 2 > lines.len())
            .then(|| Shape::new(log.format, Reading::Pattern(whole.as_str().to_owned()), fields(log.columns)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_pattern_has_a_group_for_each_column() {
        assert_eq!(PATTERNS.len(), LOGS.len());
        for (log, _, pattern) in PATTERNS.iter() {
            assert_eq!(pattern.captures_len() - 1, fields(log.columns).len(), "{:?}", log.format);
        }
    }
}
