//! Set-aside records are converted again, each once.
use std::sync::Arc;
use std::time::Duration;

use lakereflex_convert::{Converter, Report};
use lakereflex_core::store::Condition;
use lakereflex_core::{Location, Services};
use lakereflex_testing::{Faulty, seeds};
use serde_json::{Value, json};

use crate::lake::Lake;

const RECORDS: &str = "{\"n\":1,\"l\":[1]}\n{\"n\":2,\"l\":[2]}\n{\"n\":3,\"l\":[3]}\n{\"n\":4,\n";
/// The first keeps its rejects' text, and the second must go back to the source.
const TARGETS: [&str; 2] = ["relationalize = true", "relationalize = true\ndrop = ['secret']"];

fn allowing(most: u32, target: &str) -> Lake {
    Lake::new(target).with_job(&format!("validate = ['n <= {most}']"), target)
}

impl Lake {
    fn with_job(self, job: &str, target: &str) -> Self {
        let text = format!(
            "[[convert]]\nsource = 's3://raw/'\n{job}\n[[convert.target]]\nlocation = 's3://lake/t/'\n{target}"
        );
        Self { config: Self::with_config(&text).config, ..self }
    }

    async fn replay(&self) -> Report {
        self.converter().replay(&self.config.convert, &[]).await.unwrap()
    }

    /// Those of the table, which its child must have too, and the offsets of the rejects.
    async fn numbers(&self) -> (Vec<u64>, Vec<u64>) {
        let sorted = |rows: Vec<Value>, key: &str| {
            let mut numbers: Vec<_> = rows.iter().map(|row| row[key].as_u64().unwrap()).collect();
            numbers.sort();
            numbers
        };
        let own = sorted(self.records().await, "n");
        assert_eq!(own, sorted(self.records_of("t_l/").await, "[value]"));
        (own, sorted(self.rejects().await, "offset"))
    }
}

async fn after_a_fix(target: &str) -> Lake {
    let lake = allowing(1, target).on_test_clock(0);
    assert_eq!(lake.add("a", RECORDS).await.counts.rejected, 3);
    lake.with_job("validate = ['n <= 2']", target)
}

#[tokio::test]
async fn a_replay_adds_rows_under_the_receipt_of_their_source() {
    for target in TARGETS {
        let lake = after_a_fix(target).await;
        assert_eq!(lake.replay().await.counts.records, 1);
        assert_eq!(lake.numbers().await, (vec![1, 2], vec![32, 48]));
        let keys = lake.keys("").await;
        assert_eq!((lake.replay().await.counts.records, lake.run().await.counts.unchanged), (0, 1));
        assert_eq!(lake.keys("").await, keys);

        // A row has the key that it would have had at first.
        let fresh = allowing(2, target);
        fresh.add("a", RECORDS).await;
        assert_eq!(lake.records().await, fresh.records().await);

        lake.add("a", "{\"n\":0,\"l\":[0]}").await;
        assert_eq!(lake.numbers().await, (vec![0], vec![]));
    }
}

#[tokio::test]
async fn only_rejects_with_their_text_outlive_their_source() {
    for (target, expected) in TARGETS.into_iter().zip([vec![1, 2], vec![1]]) {
        let lake = after_a_fix(target).await;
        lake.services.store.delete(&Location::s3("raw", "a")).await.unwrap();
        assert_eq!(lake.replay().await.failures.len(), 2 - expected.len());
        assert_eq!(lake.numbers().await.0, expected);
    }
}

#[tokio::test]
async fn a_broken_record_that_was_mended_in_its_rejects_file_is_converted() {
    let lake = after_a_fix(TARGETS[0]).await.with_job("", TARGETS[0]);
    let mut rejects = lake.rejects().await;
    rejects.iter_mut().find(|line| line.get("rule").is_none()).unwrap()["text"] = json!("{\"n\":4,\"l\":[4]}");
    let (file, text) =
        (lake.keys("t/_lakereflex/rejects/").await.remove(0), rejects.iter().map(Value::to_string).collect::<String>());
    lake.services.store.put(&Location::s3("lake", file), text.into(), Condition::Always).await.unwrap();
    lake.replay().await;
    assert_eq!(lake.numbers().await, (vec![1, 2, 3, 4], vec![]));
}

fn through(lake: &Lake, store: Faulty) -> Converter {
    Converter::new(Services { store: Arc::new(store), ..lake.services.clone() }, lake.options.clone())
}

#[tokio::test(start_paused = true)]
async fn a_replay_that_dies_at_any_request_is_mended() {
    for (target, is_source_gone) in [(TARGETS[0], true), (TARGETS[0], false), (TARGETS[1], false)] {
        for dies_at in 0.. {
            let lake = after_a_fix(target).await;
            if is_source_gone {
                lake.services.store.delete(&Location::s3("raw", "a")).await.unwrap();
            }
            let dying = through(&lake, Faulty { dies_at, ..Faulty::new(&lake.services.store, dies_at as u64) });
            let is_done = dying.replay(&lake.config.convert, &[]).await.unwrap().failures.is_empty();
            tokio::time::sleep(Duration::from_secs(3_600)).await;
            assert!(lake.replay().await.failures.is_empty());
            lake.run().await;
            assert_eq!(lake.numbers().await, (vec![1, 2], vec![32, 48]), "{target}, dying at {dies_at}");
            if is_done {
                assert!(dies_at > 8);
                break;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn racing_replays_and_an_overwrite_give_each_row_once() {
    for seed in seeds(60) {
        let (lake, is_overwritten) = (after_a_fix(TARGETS[seed as usize % 2]).await, seed % 3 == 0);
        let rival = |number| {
            through(&lake, Faulty { lost_replies: 0.05, ..Faulty::new(&lake.services.store, seed * 3 + number) })
        };
        let replay = async |number| rival(number).replay(&lake.config.convert, &[]).await.unwrap();
        let overwrite = async {
            if is_overwritten {
                lake.put("a", RECORDS.replace('1', "0")).await;
                rival(2).run(&lake.config.convert).await;
            }
        };
        tokio::join!(replay(0), replay(1), overwrite);
        tokio::time::sleep(Duration::from_secs(3_600)).await;
        lake.run().await;
        lake.replay().await;
        assert_eq!(lake.numbers().await, (vec![u64::from(!is_overwritten), 2], vec![32, 48]), "seed {seed}");
    }
}
