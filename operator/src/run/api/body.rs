//! Reads the bodies of the API server's responses.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, combinators::UnsyncBoxBody};
use tokio::time::timeout;
use tower::BoxError;

use super::error::ApiError;

/// An answer's body, as it streams in.
pub(in crate::run) type Body = UnsyncBoxBody<Bytes, ApiError>;

pub(super) fn boxed<B>(body: B) -> Body
where
    B: hyper::body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    body.map_err(|error| ApiError::transport(error.into())).boxed_unsync()
}

/// Reads a whole body. Each chunk is copied and freed as it arrives, so that a page of a list is
/// never held twice.
pub(super) async fn read(body: Body, deadline: Duration) -> Result<Vec<u8>, ApiError> {
    let mut whole = Vec::new();
    for_each_chunk(body, deadline, |chunk| whole.extend_from_slice(&chunk)).await?;
    Ok(whole)
}

pub(super) async fn for_each_chunk(
    mut body: Body,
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
