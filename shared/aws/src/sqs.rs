use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_sqs::Client;
use aws_sdk_sqs::types::{QueueAttributeName, SendMessageBatchRequestEntry};
use lakereflex_core::store::Entry;
use lakereflex_core::{Error, Kind, Queue, Result};

use crate::errors::describe;
use crate::{Connection, events};

const MESSAGES_PER_REQUEST: usize = 10;
/// A function takes ten messages at a time, and must get through them well within its 15 minutes.
const OBJECTS_PER_MESSAGE: usize = 20;
const BYTES_PER_MESSAGE: u64 = 128 << 20;
/// Ten of them stay under the 256 KiB that every queue takes in one request.
const TEXT_PER_MESSAGE: usize = 24 << 10;
const ATTEMPTS: u32 = 6;

pub struct SqsQueue {
    client: Client,
    url: String,
}

fn messages(objects: &[Entry]) -> Vec<String> {
    let (mut messages, mut bytes, mut text) = (Vec::<Vec<String>>::new(), 0, 0);
    for object in objects {
        let record = events::creation(object).to_string();
        (bytes, text) = (bytes + object.size, text + record.len());
        match messages.last_mut() {
            Some(open)
                if open.len() < OBJECTS_PER_MESSAGE && bytes <= BYTES_PER_MESSAGE && text <= TEXT_PER_MESSAGE =>
            {
                open.push(record)
            }
            _ => {
                (bytes, text) = (object.size, record.len());
                messages.push(vec![record]);
            }
        }
    }
    messages.iter().map(|records| format!(r#"{{"Records":[{}]}}"#, records.join(","))).collect()
}

impl SqsQueue {
    pub async fn connect(url: &str) -> Result<Self> {
        Ok(Self { client: Client::new(&Connection::default().clients().await?.shared), url: url.to_owned() })
    }

    /// A request succeeds also when some of its messages fail.
    async fn send(&self, bodies: &[String]) -> Result<()> {
        let entry = |(id, body): (usize, &String)| {
            SendMessageBatchRequestEntry::builder().id(id.to_string()).message_body(body).build()
        };
        let mut entries = bodies.iter().enumerate().map(entry).collect::<Result<Vec<_>, _>>().map_err(Error::other)?;
        let mut cause = String::new();
        for attempt in 0..ATTEMPTS {
            let sent =
                self.client.send_message_batch().queue_url(&self.url).set_entries(Some(entries.clone())).send().await;
            let failed = sent.map_err(|failure| describe(failure, format!("send to {}", self.url)))?.failed;
            let Some(first) = failed.first() else { return Ok(()) };
            cause = format!("{}: {}", first.code, first.message().unwrap_or("no message"));
            entries.retain(|entry| failed.iter().any(|failure| failure.id == entry.id));
            tokio::time::sleep(Duration::from_millis(100 << attempt)).await;
        }
        Err(Error::new(Kind::Unavailable, format!("cannot send to {}: {cause}", self.url)))
    }
}

#[async_trait]
impl Queue for SqsQueue {
    async fn announce(&self, objects: &[Entry]) -> Result<()> {
        for bodies in messages(objects).chunks(MESSAGES_PER_REQUEST) {
            self.send(bodies).await?;
        }
        Ok(())
    }

    async fn waiting(&self) -> Result<u64> {
        let name = QueueAttributeName::ApproximateNumberOfMessages;
        let got = self.client.get_queue_attributes().queue_url(&self.url).attribute_names(name.clone()).send().await;
        let got = got.map_err(|failure| describe(failure, format!("look at {}", self.url)))?;
        Ok(got.attributes().and_then(|all| all.get(&name)?.parse().ok()).unwrap_or(0))
    }
}
