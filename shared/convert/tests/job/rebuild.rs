//! A table made anew under other settings, from its sources and its own rows.
use lakereflex_convert::{Erasure, Overrides};
use lakereflex_core::Location;
use lakereflex_core::config::Written;
use lakereflex_testing::Faulty;
use serde_json::json;

use crate::engine::{FORMATS, column};
use crate::lake::{Lake, notice, sorted};
use crate::publishing::function_on;

const SHAPE: &str = "rename = { Key = 'id' }\nselect = ['Key', 'p', 'at', 'n']";

fn lake(folder: &str, target: &str) -> Lake {
    let job = "[[convert]]\nsource = 's3://raw/'\nvalidate = ['Key < 9']\n[[convert.target]]\ntable = 't'";
    Lake::with_config(&format!("{job}\nlocation = 's3://lake/{folder}/'\n{SHAPE}\n{target}"))
}

#[tokio::test(start_paused = true)]
async fn a_rebuild_that_dies_anywhere_is_finished_by_the_next_and_loses_nothing() {
    let time = "at = 'timestamp:%d/%m/%Y'";
    for (from, to) in [(1, 1), (0, 0), (1, 0), (0, 1)].map(|(from, to)| (FORMATS[from], FORMATS[to])) {
        for dies_at in (0..).step_by(4) {
            let old = lake("old", &format!("{from}\nresolve = {{ {time} }}")).on_test_clock(0);
            let record = |key: u8| json!({"Key": key, "p": key % 2, "at": "04/01/2027", "n": key.to_string()});
            for (source, keys) in [("alive", [1, 2]), ("expired", [3, 9]), ("thinned", [4, 5]), ("forgotten", [6, 7])] {
                old.put(source, json!(keys.map(record)).to_string()).await;
            }
            old.run().await;
            old.services.store.delete(&Location::s3("raw", "expired")).await.unwrap();
            for erasure in [
                Erasure::Where(Written::in_option("", "id = 5")),
                Erasure::Sources(vec![Location::s3("raw", "forgotten")]),
            ] {
                assert!(
                    old.converter().forget(&[old.named().await], true, &erasure).await.unwrap().failures.is_empty()
                );
            }

            let settings = format!("{to}\npartition_by = ['p']\nresolve = {{ {time}, n = 'bigint' }}");
            let (new, case) = (
                Lake { services: old.services.clone(), ..lake("new", &settings) },
                format!("{from} to {to}, died at {dies_at}"),
            );
            let (dying, _) =
                function_on(&new, Faulty { dies_at, has_delays: false, ..Faulty::new(&new.services.store, 0) });
            let is_done =
                dying.rebuild(&new.config, "t", Overrides::default()).await.is_ok_and(|done| done.is_switched);
            if !is_done {
                let again = new.converter().rebuild(&new.config, "s3://lake/old/", Overrides::default()).await.unwrap();
                assert!(again.is_switched, "{case}: {again:?}");
            }
            assert_eq!(column(&new.query().await.unwrap(), "n"), ["1", "2", "3", "4"], "{case}");
            new.run().await;
            let expected = (1..5).map(|key| json!({"id": key, "p": key % 2, "at": "2027-01-04T00:00:00Z", "n": key}));
            assert_eq!(sorted(new.records_of("new/").await), sorted(expected.collect()), "{case}");
            assert_eq!(new.rejects_of("new/").await.len(), 1, "{case}");
            if is_done {
                old.put("late", record(8).to_string()).await;
                let (_, results) = old.converter().on_notices(&old.config.convert, &[notice("late")]).await;
                assert!(results[0].as_ref().unwrap_err().to_string().contains("rebuilt at s3://lake/new/"));
                break;
            }
        }
    }
}

#[tokio::test]
async fn records_of_any_shape_come_from_the_tables_own_rows() {
    let lake = Lake::new("");
    lake.add("a.csv.json", "[1]\n[[2]]\n\"x\"\n{\"big\":1.00000000000000000001}\n").await;
    let before = lake.lines().await;
    lake.services.store.delete(&Location::s3("raw", "a.csv.json")).await.unwrap();
    let overrides = Overrides { to: Some(Location::s3("lake", "u/")), ..Overrides::default() };
    assert_eq!(lake.converter().rebuild(&lake.config, "t", overrides).await.unwrap().carried, 1);
    assert_eq!(lake.lines_of("u/").await, before);
}
