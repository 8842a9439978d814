//! Reads a request's body within the limits of size, time and shared memory.

use axum::body::{Body, Bytes, HttpBody};
use axum::http::StatusCode;
use http_body_util::BodyExt;
use tokio::sync::Semaphore;

use super::limits;
use super::slots::Slots;

/// Why a body was not read.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BodyError {
    #[error("the body is larger than {0} bytes")]
    TooLarge(usize),
    #[error("the body did not arrive in time")]
    TooSlow,
    #[error("too many bodies are arriving at once")]
    Crowded,
    #[error("the body broke off")]
    Broken,
}

impl BodyError {
    /// The status of the response.
    pub fn status(&self) -> StatusCode {
        match self {
            Self::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::TooSlow => StatusCode::REQUEST_TIMEOUT,
            // The API server tries again after this one.
            Self::Crowded => StatusCode::TOO_MANY_REQUESTS,
            Self::Broken => StatusCode::BAD_REQUEST,
        }
    }
}

/// Reads bodies, and bounds the memory that the unfinished ones hold together.
pub struct BodyReader {
    max_bytes: usize,
    /// One permit for each byte that unfinished bodies may hold.
    room: Semaphore,
    slots: Slots,
}

impl BodyReader {
    /// A slow body gets less time while `slots` are all taken.
    pub fn new(max_bytes: usize, slots: Slots) -> Self {
        Self { max_bytes, room: Semaphore::new(limits::MAX_UNFINISHED_BODY_BYTES), slots }
    }

    /// The whole body.
    pub async fn read(&self, body: Body) -> Result<Bytes, BodyError> {
        if body.size_hint().lower() > self.max_bytes as u64 {
            return Err(BodyError::TooLarge(self.max_bytes));
        }
        let read = self.slots.wait_for(limits::MAX_BODY_TIME, self.collect(body));
        read.await.unwrap_or(Err(BodyError::TooSlow))
    }

    async fn collect(&self, mut body: Body) -> Result<Bytes, BodyError> {
        let announced = body.size_hint().exact();
        let mut collected = Vec::new();
        let mut held = self.room.try_acquire_many(0).map_err(|_| BodyError::Crowded)?;
        while let Some(frame) = body.frame().await {
            let Ok(data) = frame.map_err(|_| BodyError::Broken)?.into_data() else {
                continue;
            };
            // Nearly every review comes in one piece, which takes nothing from the shared bound.
            if collected.is_empty() && announced == Some(data.len() as u64) {
                return Ok(data);
            }
            if collected.len() + data.len() > self.max_bytes {
                return Err(BodyError::TooLarge(self.max_bytes));
            }
            let more = self.room.try_acquire_many(data.len() as u32);
            held.merge(more.map_err(|_| BodyError::Crowded)?);
            collected.extend_from_slice(&data);
        }
        Ok(collected.into())
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use futures_util::{FutureExt, StreamExt, stream};

    use super::*;

    fn pieces(
        count: usize,
        size: usize,
    ) -> impl stream::Stream<Item = Result<Vec<u8>, Infallible>> {
        stream::repeat(Ok(vec![b' '; size])).take(count)
    }

    #[tokio::test]
    async fn the_size_limit_holds_with_and_without_a_length() {
        let reader = BodyReader::new(limits::MAX_REVIEW_BYTES, Slots::new(1));
        let full = reader.read(Body::from_stream(pieces(1024, 1024))).await;
        assert_eq!(full.unwrap().len(), limits::MAX_REVIEW_BYTES);
        let over = reader.read(Body::from_stream(pieces(1025, 1024))).await;
        assert_eq!(over, Err(BodyError::TooLarge(limits::MAX_REVIEW_BYTES)));
        let announced = reader.read(Body::from(vec![0; limits::MAX_REVIEW_BYTES + 1])).await;
        assert_eq!(announced, Err(BodyError::TooLarge(limits::MAX_REVIEW_BYTES)));
    }

    #[tokio::test]
    async fn unfinished_bodies_share_a_bound_that_whole_ones_pass() {
        let reader = BodyReader::new(limits::MAX_REVIEW_BYTES, Slots::new(1));
        let mut stalled = Vec::new();
        for _ in 0..limits::MAX_UNFINISHED_BODY_BYTES / limits::MAX_REVIEW_BYTES {
            let body =
                Body::from_stream(pieces(1, limits::MAX_REVIEW_BYTES).chain(stream::pending()));
            let mut read = Box::pin(reader.read(body));
            assert!(read.as_mut().now_or_never().is_none());
            stalled.push(read);
        }
        assert_eq!(reader.read(Body::from_stream(pieces(2, 1))).await, Err(BodyError::Crowded));
        assert_eq!(reader.read(Body::from("whole")).await.unwrap(), "whole");
        drop(stalled);
        assert_eq!(reader.read(Body::from_stream(pieces(2, 1))).await.unwrap(), "  ");
    }
}
