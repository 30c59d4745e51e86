//! Refuses writes while the install is paused for a move.

use actix_web::body::BoxBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::middleware::Next;
use actix_web::web::Data;
use spillway_domain::pause::ModeWatch;

use super::{HttpResult, Problem};

/// Does a write unless writes are paused. One that a pause overtakes is not acknowledged, since a move may miss it.
/// One that `has_failed` acknowledges nothing, so it does not wait for an index that may be down.
pub async fn unless_paused<T>(
    mode: &ModeWatch,
    write: impl Future<Output = T>,
    has_failed: fn(&T) -> bool,
) -> HttpResult<T> {
    let paused = || Problem::unavailable("writes are paused while this server moves: try again");
    if !mode.may_begin_write().await? {
        return Err(paused());
    }
    let outcome = write.await;
    if has_failed(&outcome) || mode.may_acknowledge_write().await? { Ok(outcome) } else { Err(paused()) }
}

/// The same, around a route.
pub(super) async fn gate(
    mode: Data<ModeWatch>,
    request: ServiceRequest,
    route: Next<BoxBody>,
) -> actix_web::Result<ServiceResponse> {
    let head = request.request().clone();
    let has_failed =
        |it: &actix_web::Result<ServiceResponse>| it.as_ref().map_or(true, |it| it.status().is_server_error());
    let outcome = unless_paused(&mode, async { route.call(request).await }, has_failed).await;
    outcome.unwrap_or_else(|paused| Ok(ServiceResponse::from_err(paused, head)))
}

#[cfg(test)]
mod tests {
    use spillway_domain::pause::Pause;
    use spillway_domain::settings::Settings;

    use super::*;

    #[tokio::test]
    async fn a_write_that_a_pause_overtakes_is_not_acknowledged_and_one_that_failed_keeps_its_error() {
        let folder = tempfile::tempdir().unwrap();
        let settings = Settings { data_dir: folder.path().into(), ..Settings::default() };
        let index = spillway_backends::init(&settings).await.unwrap().index;
        let mode = ModeWatch::new(index.clone());
        mode.look().await.unwrap();
        let overtaken = async |outcome: Result<(), &'static str>| {
            let write = async { Pause::begin(&*index).await.map(|_| outcome).unwrap() };
            unless_paused(&mode, write, Result::is_err).await.ok()
        };
        assert_eq!(tokio::join!(overtaken(Ok(())), overtaken(Err("its own"))), (None, Some(Err("its own"))));
    }
}
