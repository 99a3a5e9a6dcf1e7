//! Reads the bodies of the API server's responses.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::time::timeout;

use super::error::ApiError;

/// Reads a whole body. Each chunk is copied and freed as it arrives, so that a page of a list is
/// never held twice.
pub(super) async fn read(body: Incoming, deadline: Duration) -> Result<Vec<u8>, ApiError> {
    let mut whole = Vec::new();
    for_each_chunk(body, deadline, |chunk| whole.extend_from_slice(&chunk)).await?;
    Ok(whole)
}

pub(super) async fn for_each_chunk(
    mut body: Incoming,
    deadline: Duration,
    mut take: impl FnMut(Bytes),
) -> Result<(), ApiError> {
    let reading = async {
        while let Some(frame) = body.frame().await {
            frame?.into_data().into_iter().for_each(&mut take);
        }
        Ok(())
    };
    timeout(deadline, reading).await.map_err(|_| ApiError::timed_out(deadline))?
}
