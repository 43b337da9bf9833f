use lakereflex_convert::Ledger;
use lakereflex_core::catalog::{self, Catalog, TableName};
use lakereflex_core::{Error, Kind, Location, Result, hive};
use lakereflex_schema::{Column, Nest, Origin, spelled_key};
use serde::Serialize;

use crate::context::Context;
use crate::output::{self, Status};

const PARTITIONS_SHOWN: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// NAME or DATABASE.NAME, looked for in the embedded catalog and then in Glue
    table: String,
}

#[derive(Serialize)]
struct Description {
    table: String,
    location: String,
    columns: Vec<DescribedColumn>,
    partition_keys: Vec<String>,
    partition_types: Vec<String>,
    parameters: catalog::Parameters,
    partitions: Vec<Vec<String>>,
    ddl: String,
}

#[derive(Serialize)]
struct DescribedColumn {
    name: String,
    #[serde(rename = "type")]
    hive_type: String,
    /// A JSON path into the record or, in a relationalized table, a path into the record or element.
    source: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    fields: Vec<DescribedColumn>,
}

pub async fn execute(args: Args, context: &Context) -> Result<Status> {
    if args.table.contains('/') {
        return Err(Error::config(format!("{} is a location, and not a table's name", args.table))
            .with_hint("a table is named after its last folder unless told"));
    }
    let name = context.converter().table_name(&args.table);
    let (catalog, table) = find(&name, context).await?;
    let ledger = match catalog::register::is_ours(&table) || lakereflex_tables::published_from(&table).is_some() {
        true => {
            let folder = lakereflex_convert::folder_of_entry(&table);
            let folder = folder.map_or_else(|| Location::parse(&table.storage.location), Ok)?;
            Ledger::read(&*context.services.store, &folder).await?
        }
        false => None,
    };
    let is_flat = ledger.as_ref().is_some_and(|ledger| ledger.value.is_flat());
    let own_columns = ledger.map(|ledger| ledger.value.columns).unwrap_or_default();
    let column = |listed: &catalog::Column| {
        let own = own_columns.iter().find(|own| own.name == listed.name);
        let (source, fields) = match own {
            Some(own) if is_flat => (own.origin.key().map(str::to_owned), Vec::new()),
            _ => own.map(|own| described(own, "$")).map(|own| (own.source, own.fields)).unwrap_or_default(),
        };
        DescribedColumn { name: listed.name.clone(), hive_type: listed.hive_type.clone(), source, fields }
    };
    let mut partitions: Vec<_> =
        catalog.all_partitions(&name).await?.into_iter().map(|partition| partition.values).collect();
    partitions.sort();
    let description = Description {
        table: name.to_string(),
        location: table.storage.location.clone(),
        columns: table.storage.columns.iter().map(column).collect(),
        partition_keys: table.partition_keys.iter().map(|key| key.name.clone()).collect(),
        partition_types: table.partition_keys.iter().map(|key| key.hive_type.clone()).collect(),
        parameters: table.parameters.clone(),
        partitions,
        ddl: ddl(&name, &table),
    };
    if context.json {
        output::json(&description)
    } else {
        print(&description)
    }
    Ok(Status::Done)
}

async fn find<'a>(name: &TableName, context: &'a Context) -> Result<(&'a dyn Catalog, catalog::Table)> {
    let (embedded, glue) = (&*context.services.embedded, &*context.services.glue);
    if let Some(found) = embedded.table(name).await? {
        return Ok((embedded, found.value));
    }
    let not_embedded = format!("there is no table {name} in ./.lakereflex/");
    match glue.table(name).await {
        Ok(Some(found)) => Ok((glue, found.value)),
        Ok(None) => Err(Error::other(format!("{not_embedded} or in Glue"))),
        Err(error) => Err(Error::new(Kind::Other, format!("{not_embedded}, and Glue could not be asked: {error}"))),
    }
}

fn described(column: &Column, above: &str) -> DescribedColumn {
    let path = match &column.origin {
        Origin::Key(key) if spelled_key(key) == *key => Some(format!("{above}.{key}")),
        Origin::Key(key) => Some(format!("{above}[{}]", spelled_key(key))),
        Origin::Record => Some(above.to_owned()),
        Origin::Source | Origin::Rescued => None,
    };
    let steps: String = column.nesting.iter().map(|nest| if *nest == Nest::Array { "[*]" } else { ".*" }).collect();
    let source = path.map(|path| path + &steps);
    let fields = column.fields.iter().map(|field| described(field, source.as_deref().unwrap_or_default())).collect();
    DescribedColumn { name: column.name.clone(), hive_type: column.hive_type(), source, fields }
}

fn ddl(name: &TableName, table: &catalog::Table) -> String {
    let escaped = |c: char| match c {
        '\\' | '\'' => format!("\\{c}"),
        _ if c.is_ascii_control() => format!("\\{:03o}", c as u8),
        _ => c.to_string(),
    };
    let quoted = |text: &str| format!("'{}'", text.chars().map(escaped).collect::<String>());
    let list = |columns: &[catalog::Column]| {
        let lines: Vec<_> =
            columns.iter().map(|column| format!("  `{}` {}", column.name, quote_fields(&column.hive_type))).collect();
        format!("(\n{}\n)", lines.join(",\n"))
    };
    let properties = |clause: &str, pairs: Vec<(&String, &String)>| {
        let pairs: Vec<_> =
            pairs.into_iter().map(|(key, value)| format!("{} = {}", quoted(key), quoted(value))).collect();
        if pairs.is_empty() { String::new() } else { format!("\n{clause} ({})", pairs.join(", ")) }
    };
    let (storage, format) = (&table.storage, &table.storage.format);
    let mut lines =
        vec![format!("CREATE EXTERNAL TABLE `{}`.`{}` {}", name.database, name.table, list(&storage.columns))];
    lines.extend((!table.partition_keys.is_empty()).then(|| format!("PARTITIONED BY {}", list(&table.partition_keys))));
    lines.push(
        match format.serde == catalog::Format::parquet().serde && format.input == catalog::Format::parquet().input {
            true => "STORED AS PARQUET".to_owned(),
            false => format!(
                "ROW FORMAT SERDE {}{}\nSTORED AS INPUTFORMAT {} OUTPUTFORMAT {}",
                quoted(&format.serde),
                properties("WITH SERDEPROPERTIES", format.serde_parameters.iter().collect()),
                quoted(&format.input),
                quoted(&format.output)
            ),
        },
    );
    let is_read_by_engines =
        |(key, _): &(&String, &String)| ["table_type", "skip.header.line.count"].contains(&key.as_str());
    let own = properties("TBLPROPERTIES", table.parameters.iter().filter(is_read_by_engines).collect());
    format!("{}\nLOCATION {}{own};", lines.join("\n"), quoted(&storage.location))
}

/// DDL, unlike Glue, needs backticks around a struct's fields that are reserved words.
fn quote_fields(hive_type: &str) -> String {
    let quote = |token: &str| token.strip_suffix(':').map_or(token.to_owned(), |field| format!("`{field}`:"));
    hive_type.split_inclusive(['<', ',', ':']).map(quote).collect()
}

fn add_rows(columns: &[DescribedColumn], indent: &str, rows: &mut Vec<Vec<String>>) {
    for column in columns {
        // A struct's fields get rows of their own.
        let inside = column
            .fields
            .iter()
            .map(|field| format!("{}:{}", field.name, field.hive_type))
            .collect::<Vec<_>>()
            .join(",");
        let hive_type = if inside.is_empty() {
            column.hive_type.clone()
        } else {
            column.hive_type.replace(&format!("<{inside}>"), "")
        };
        rows.push(vec![format!("{indent}{}", column.name), hive_type, column.source.clone().unwrap_or_default()]);
        add_rows(&column.fields, &format!("{indent}  "), rows);
    }
}

fn print(description: &Description) {
    output::line(&format!("{} at {}", description.table, description.location));
    for (key, value) in &description.parameters {
        key.strip_prefix("lakereflex.sync.").iter().for_each(|key| output::line(&format!("  {key}: {value}")));
    }
    let mut rows = vec![vec![], ["COLUMN", "TYPE", "SOURCE"].map(str::to_owned).to_vec()];
    add_rows(&description.columns, "", &mut rows);
    let keys = description.partition_keys.iter().zip(&description.partition_types);
    rows.extend(keys.map(|(key, hive_type)| vec![key.clone(), hive_type.clone(), "partition key".to_owned()]));
    output::table(&rows);
    if !description.partition_keys.is_empty() {
        let (keys, partitions) = (&description.partition_keys, &description.partitions);
        let hidden = partitions.len().saturating_sub(PARTITIONS_SHOWN);
        let last = if hidden > 0 { format!(", the last {PARTITIONS_SHOWN}") } else { String::new() };
        output::line("");
        output::line(&format!("{}{last}:", output::count(partitions.len() as u64, "partition")));
        partitions[hidden..]
            .iter()
            .for_each(|values| output::line(&format!("  {}", hive::folder(keys.iter().map(String::as_str), values))));
    }
    [""].into_iter().chain(description.ddl.lines()).for_each(output::line);
}
