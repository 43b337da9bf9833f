//! The Avro schema that reads the files of two others. Engines need it beside the columns.
use serde_json::{Value, json};

/// The branches of a union apart from null, and whether it has null.
fn branches(schema: &Value) -> (Vec<&Value>, bool) {
    let all = schema.as_array().map_or(std::slice::from_ref(schema), Vec::as_slice);
    (all.iter().filter(|branch| *branch != "null").collect(), all.iter().any(|branch| branch == "null"))
}

/// A field that some files lack needs a default.
fn make_optional(field: &mut Value) {
    if field.get("default").is_none() {
        let kind: Vec<_> = [&json!("null")].into_iter().chain(branches(&field["type"]).0).cloned().collect();
        (field["type"], field["default"]) = (kind.into(), Value::Null);
    }
}

fn merge_fields(ours: &mut Vec<Value>, theirs: &[Value]) {
    for field in ours.iter_mut() {
        match theirs.iter().find(|other| other["name"] == field["name"]) {
            Some(other) => merge_into(&mut field["type"], &other["type"]),
            None => make_optional(field),
        }
    }
    for field in theirs {
        if ours.iter().all(|other| other["name"] != field["name"]) {
            ours.push(field.clone());
            ours.last_mut().into_iter().for_each(make_optional);
        }
    }
}

/// Types that differ are found by comparing the columns, so here the table's simply stands.
fn merge_into(ours: &mut Value, theirs: &Value) {
    let ((own, is_nullable), (other, needs_null)) = (branches(ours), branches(theirs));
    let (&[own], &[other]) = (&own[..], &other[..]) else {
        if own.is_empty() && !other.is_empty() {
            *ours = [&json!("null")].into_iter().chain(other).cloned().collect();
        }
        return;
    };
    let mut merged = own.clone();
    if let Value::Object(members) = &mut merged {
        for (key, member) in members.iter_mut().filter(|(key, _)| other.get(key).is_some()) {
            match (key.as_str(), member, other[key].as_array()) {
                ("fields", Value::Array(fields), Some(more)) => merge_fields(fields, more),
                ("symbols", Value::Array(symbols), Some(more)) => {
                    symbols.extend(more.iter().filter(|symbol| !symbols.contains(symbol)).cloned().collect::<Vec<_>>())
                }
                ("items" | "values", inner, _) => merge_into(inner, &other[key]),
                _ => {}
            }
        }
    }
    // A default must be of a union's first branch, so the order stays.
    match ours.as_array_mut().and_then(|all| all.iter_mut().find(|branch| *branch != "null")) {
        Some(branch) => *branch = merged,
        None => *ours = merged,
    }
    if needs_null && !is_nullable {
        *ours = json!([branches(ours).0.first(), "null"]);
    }
}

pub fn merge(ours: &str, theirs: &str) -> Result<String, String> {
    if ours == theirs {
        return Ok(ours.to_owned());
    }
    let parse = |text| {
        serde_json::from_str::<Value>(text)
            .map_err(|_| "the table's avro.schema.literal is missing or not JSON".to_owned())
    };
    let (before, theirs) = (parse(ours)?, parse(theirs)?);
    let mut merged = before.clone();
    merge_into(&mut merged, &theirs);
    if merged == before {
        return Ok(ours.to_owned());
    }
    match lakereflex_core::avro::parse_schema(&merged.to_string()) {
        Ok(_) => Ok(merged.to_string()),
        Err(cause) => Err(format!("its Avro schema cannot join the table's: {cause}")),
    }
}
