use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_s3::Client;
use aws_sdk_s3::error::ProvideErrorMetadata;
use aws_sdk_s3::operation::get_object::GetObjectOutput;
use aws_sdk_s3::operation::list_objects_v2::ListObjectsV2Output;
use aws_sdk_s3::primitives::{ByteStream, DateTime};
use aws_sdk_s3::types::{
    ChecksumAlgorithm, CompletedMultipartUpload, CompletedPart, EncodingType, OptionalObjectAttributes,
};
use bytes::{Buf, Bytes};
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use lakereflex_core::store::{Body, Condition, Entry, IsOurs, Object, Opened, Store, Version};
use lakereflex_core::{Clock, Error, Kind, Location, Result, SystemClock};
use tokio::runtime::Handle;

use crate::Connection;
use crate::errors::{causes, describe, status};
use crate::events::form_decode;

/// Anything smaller goes in one request.
const PART_SIZE: usize = 8 << 20;
const PARTS_AT_ONCE: usize = 3;
const CONFLICT_ATTEMPTS: u32 = 5;
/// Of a thousand unfinished uploads each.
const MAX_UPLOAD_PAGES: usize = 100;

pub struct S3Store {
    connection: Arc<Connection>,
}

/// Events give an ETag without its quotes, and requests with them.
fn version(etag: Option<&str>) -> Version {
    Version(etag.unwrap_or_default().trim_matches('"').to_owned())
}

fn etag(version: &Version) -> String {
    format!("\"{}\"", version.0)
}

fn bucket(at: &Location) -> &str {
    at.bucket().unwrap_or_default()
}

fn since_epoch(time: Option<&DateTime>) -> Duration {
    Duration::from_millis(time.and_then(|time| time.to_millis().ok()).unwrap_or_default().max(0) as u64)
}

fn is_archive(storage_class: &str) -> bool {
    ["GLACIER", "DEEP_ARCHIVE"].contains(&storage_class)
}

/// A key as a page of a listing spells it.
fn listed(page: &ListObjectsV2Output, folder: &Location, key: Option<&str>) -> Location {
    let key = key.unwrap_or_default();
    folder.with_key(if page.encoding_type.is_some() { form_decode(key) } else { key.to_owned() })
}

fn broken_download(error: &(dyn std::error::Error + 'static), at: &Location) -> Error {
    Error::new(Kind::Unavailable, format!("the download of {at} broke off: {}", causes(error)))
}

enum Got {
    Nothing(Opened),
    Object(Box<GetObjectOutput>),
}

impl S3Store {
    pub fn new(connection: Arc<Connection>) -> Self {
        Self { connection }
    }

    async fn client(&self) -> Result<&Client> {
        Ok(&self.connection.clients().await?.s3)
    }

    async fn get_object(&self, at: &Location, known: Option<&Version>) -> Result<Got> {
        match self
            .client()
            .await?
            .get_object()
            .bucket(bucket(at))
            .key(at.key())
            .set_if_none_match(known.map(etag))
            .send()
            .await
        {
            Ok(object) => Ok(Got::Object(Box::new(object))),
            Err(failure) if status(&failure) == Some(304) => Ok(Got::Nothing(Opened::Unchanged)),
            Err(failure) if failure.code() == Some("NoSuchKey") => Ok(Got::Nothing(Opened::Missing)),
            Err(failure) => Err(describe(failure, format!("read {at}"))),
        }
    }

    fn pages<'a>(
        &'a self,
        folder: &'a Location,
        after: &'a str,
        delimiter: Option<&'a str>,
    ) -> BoxStream<'a, Result<ListObjectsV2Output>> {
        let pages = stream::once(self.client()).map_ok(move |client| {
            let request = client.list_objects_v2().bucket(bucket(folder)).prefix(folder.as_folder().key());
            let request = request.set_start_after((!after.is_empty()).then(|| folder.join(after).key().to_owned()));
            let request = request.set_delimiter(delimiter.map(str::to_owned));
            let request = request.optional_object_attributes(OptionalObjectAttributes::RestoreStatus);
            let mut pages = request.encoding_type(EncodingType::Url).into_paginator().send();
            stream::poll_fn(move |context| pages.poll_next(context))
                .map_err(move |failure| describe(failure, format!("list {folder}")))
        });
        pages.try_flatten().boxed()
    }

    async fn upload_in_parts(&self, at: &Location, id: &str, parts: BoxStream<'_, Result<Bytes>>) -> Result<()> {
        let client = self.client().await?;
        let send = async |(part, number): (Result<Bytes>, i32)| {
            let request = client.upload_part().bucket(bucket(at)).key(at.key()).upload_id(id).part_number(number);
            let sent = request.checksum_algorithm(ChecksumAlgorithm::Crc32).body(part?.into()).send().await;
            let sent = sent.map_err(|failure| describe(failure, format!("write {at}")))?;
            Ok::<_, Error>(
                CompletedPart::builder()
                    .part_number(number)
                    .set_e_tag(sent.e_tag)
                    .set_checksum_crc32(sent.checksum_crc32)
                    .build(),
            )
        };
        let parts = parts.zip(stream::iter(1..)).map(send).buffered(PARTS_AT_ONCE).boxed().try_collect().await?;
        let request =
            client.complete_multipart_upload().bucket(bucket(at)).key(at.key()).upload_id(id).if_none_match("*");
        let completed =
            request.multipart_upload(CompletedMultipartUpload::builder().set_parts(Some(parts)).build()).send().await;
        completed.map(drop).map_err(|failure| describe(failure, format!("write {at}")))
    }
}

/// At least [`PART_SIZE`] bytes, or all that is left.
async fn next_part(body: &mut Body) -> Result<Bytes> {
    let (mut pieces, mut size) = (Vec::new(), 0);
    while size < PART_SIZE {
        let Some(more) = body.try_next().await? else { break };
        size += more.iter().map(Bytes::len).sum::<usize>();
        pieces.extend(more);
    }
    Ok(pieces.concat().into())
}

#[async_trait]
impl Store for S3Store {
    async fn get(&self, at: &Location) -> Result<Option<(Bytes, Version)>> {
        let Got::Object(object) = self.get_object(at, None).await? else { return Ok(None) };
        let version = version(object.e_tag());
        Ok(Some((object.body.collect().await.map_err(|error| broken_download(&error, at))?.into_bytes(), version)))
    }

    async fn open(&self, at: &Location, known: Option<&Version>) -> Result<Opened> {
        Ok(match self.get_object(at, known).await? {
            Got::Nothing(opened) => opened,
            Got::Object(object) => Opened::Object(Object {
                size: object.content_length.unwrap_or_default() as u64,
                version: version(object.e_tag()),
                reader: Box::new(Download {
                    body: object.body,
                    unread: Bytes::new(),
                    runtime: Handle::current(),
                    at: at.clone(),
                }),
            }),
        })
    }

    async fn head(&self, at: &Location) -> Result<Option<Entry>> {
        match self.client().await?.head_object().bucket(bucket(at)).key(at.key()).send().await {
            Ok(head) => Ok(Some(Entry {
                location: at.clone(),
                size: head.content_length.unwrap_or_default() as u64,
                version: version(head.e_tag()),
                modified: since_epoch(head.last_modified()),
                is_archived: (head.storage_class().is_some_and(|class| is_archive(class.as_str()))
                    || head.archive_status.is_some())
                    && head.restore().is_none_or(|restore| !restore.contains("expiry-date")),
            })),
            Err(failure) if status(&failure) == Some(404) => Ok(None),
            Err(failure) => Err(describe(failure, format!("read {at}"))),
        }
    }

    async fn range(&self, at: &Location, range: Range<u64>) -> Result<Option<Bytes>> {
        let request = self.client().await?.get_object().bucket(bucket(at)).key(at.key());
        match request.range(format!("bytes={}-{}", range.start, range.end - 1)).send().await {
            Ok(part) => Ok(Some(part.body.collect().await.map_err(|error| broken_download(&error, at))?.into_bytes())),
            Err(failure) if status(&failure) == Some(416) => Ok(Some(Bytes::new())),
            Err(failure) if failure.code() == Some("NoSuchKey") => Ok(None),
            Err(failure) => Err(describe(failure, format!("read {at}"))),
        }
    }

    fn list_after<'a>(&'a self, folder: &'a Location, after: &'a str) -> BoxStream<'a, Result<Entry>> {
        let entries = self.pages(folder, after, None).map_ok(move |page| {
            let entries = page.contents().iter().map(|object| {
                Ok(Entry {
                    location: listed(&page, folder, object.key()),
                    size: object.size.unwrap_or_default() as u64,
                    version: version(object.e_tag()),
                    modified: since_epoch(object.last_modified()),
                    is_archived: object.storage_class().is_some_and(|class| is_archive(class.as_str()))
                        && object.restore_status().is_none_or(|restore| restore.restore_expiry_date.is_none()),
                })
            });
            stream::iter(entries.collect::<Vec<_>>())
        });
        entries.try_flatten().boxed()
    }

    async fn folders(&self, folder: &Location) -> Result<Vec<Location>> {
        let in_page = |page: ListObjectsV2Output| -> Vec<_> {
            page.common_prefixes().iter().map(|inner| listed(&page, folder, inner.prefix())).collect()
        };
        self.pages(folder, "", Some("/")).map_ok(in_page).try_concat().await
    }

    async fn put(&self, at: &Location, body: Bytes, when: Condition) -> Result<Option<Version>> {
        for attempt in 0..CONFLICT_ATTEMPTS {
            let request = self.client().await?.put_object().bucket(bucket(at)).key(at.key()).body(body.clone().into());
            let request = match &when {
                Condition::Absent => request.if_none_match("*"),
                Condition::Matches(version) => request.if_match(etag(version)),
                Condition::Always => request,
            };
            match request.send().await {
                Ok(put) => return Ok(Some(version(put.e_tag()))),
                Err(failure) if status(&failure) == Some(412) || failure.code() == Some("NoSuchKey") => {
                    return Ok(None);
                }
                // A rival's write was in flight, and may yet have failed.
                Err(failure) if status(&failure) == Some(409) => tokio::time::sleep(SystemClock.backoff(attempt)).await,
                Err(failure) => return Err(describe(failure, format!("write {at}"))),
            }
        }
        Err(Error::new(Kind::Conflict, format!("other writers keep writing {at}")))
    }

    async fn upload(&self, at: &Location, body: Body) -> Result<()> {
        let mut body = body.fuse().boxed();
        let first = next_part(&mut body).await?;
        if first.len() < PART_SIZE {
            return self.put(at, first, Condition::Absent).await.map(drop);
        }
        let client = self.client().await?;
        let request = client.create_multipart_upload().bucket(bucket(at)).key(at.key());
        let created = request.checksum_algorithm(ChecksumAlgorithm::Crc32).send().await;
        let id = created.map_err(|failure| describe(failure, format!("write {at}")))?.upload_id.unwrap_or_default();
        let rest = stream::try_unfold(body, async |mut body| {
            let part = next_part(&mut body).await?;
            Ok((!part.is_empty()).then_some((part, body)))
        });
        let Err(error) = self.upload_in_parts(at, &id, stream::iter([Ok(first)]).chain(rest).boxed()).await else {
            return Ok(());
        };
        // The upload's own error says more than a failure to tidy up would.
        let _ = client.abort_multipart_upload().bucket(bucket(at)).key(at.key()).upload_id(id).send().await;
        // The object was there before, or the reply to its completion was lost.
        self.head(at).await?.map(drop).ok_or(error)
    }

    async fn delete(&self, at: &Location) -> Result<()> {
        let deleted = self.client().await?.delete_object().bucket(bucket(at)).key(at.key()).send().await;
        deleted.map(drop).map_err(|failure| describe(failure, format!("delete {at}")))
    }

    async fn abandon_uploads(&self, folder: &Location, before: Duration, ours: IsOurs) -> Result<u64> {
        let (client, mut count) = (self.client().await?, 0);
        let mut next = client.list_multipart_uploads().bucket(bucket(folder)).prefix(folder.key());
        for _ in 0..MAX_UPLOAD_PAGES {
            let page = next
                .clone()
                .send()
                .await
                .map_err(|failure| describe(failure, format!("list the uploads to {folder}")))?;
            for upload in page.uploads().iter().filter(|upload| since_epoch(upload.initiated()) < before) {
                let Some(key) = upload.key().filter(|key| ours(key)) else { continue };
                let request = client.abort_multipart_upload().bucket(bucket(folder)).key(key);
                match request.set_upload_id(upload.upload_id.clone()).send().await {
                    Err(failure) if status(&failure) != Some(404) => {
                        return Err(describe(failure, format!("abort the upload to {}", folder.with_key(key))));
                    }
                    _ => count += 1,
                }
            }
            if page.is_truncated != Some(true) {
                break;
            }
            next = next.set_key_marker(page.next_key_marker).set_upload_id_marker(page.next_upload_id_marker);
        }
        Ok(count)
    }
}

struct Download {
    body: ByteStream,
    unread: Bytes,
    runtime: Handle,
    at: Location,
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            match self.runtime.block_on(self.body.try_next()) {
                Ok(Some(bytes)) => self.unread = bytes,
                Ok(None) => break,
                Err(error) => return Err(io::Error::other(broken_download(&error, &self.at))),
            }
        }
        (&mut self.unread).reader().read(buffer)
    }
}
