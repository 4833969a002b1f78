//! One connection, from its first request to its end.

use super::authorizer::ClientRights;
use super::limits::{Account, Lease};
use super::policy::Role;
use super::shared_buffers::SharedBuffers;
use super::socket::{self, Inbox};
use super::wire::{
    cut_short, Call, Handle, Header, Nothing, Page, PageQuery, Request, Wire, MAX_MESSAGE_BYTES,
};
use crate::perf::PerfEvent;
use perfmon_abi::extended::{EventInfo, Listing, Staged};
use perfmon_abi::protocol::{Allocation, PAGE_SIZE};
use perfmon_abi::{EventId, Refusal, Status};
use perfmon_controller::{Connection, Controller};
use rustix::event::{poll, PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

/// About as many names as one message holds.
const MOST_IN_A_PAGE: usize = 1024;

/// Why the service hangs up.
pub struct Epitaph(pub Status, pub String);

struct Handler<'a> {
    connection: Connection<PerfEvent>,
    role: Role,
    account: Account,
    shared: &'a SharedBuffers,
    /// The memory of the session's buffers.
    buffers: Option<Arc<[Lease]>>,
    /// Whether a session has been started and not stopped. Its client need say nothing meanwhile.
    is_measuring: bool,
    /// Why the previous call failed.
    refusal: Option<Refusal>,
}

/// Answers requests until the client leaves or breaks a rule. Either way its session ends.
pub fn serve_requests(
    socket: BorrowedFd<'_>,
    client: ClientRights,
    shared: &SharedBuffers,
) -> Result<(), Epitaph> {
    let mut handler = Handler {
        role: client.role,
        account: client.account.clone(),
        connection: Controller::new(PerfEvent::new(Box::new(client))).connect(),
        shared,
        buffers: None,
        is_measuring: false,
        refusal: None,
    };
    let mut inbox = Inbox::new();
    loop {
        let packet = match inbox.receive(socket, false) {
            Ok(packet) => packet,
            Err(Errno::AGAIN) if handler.is_measuring => continue,
            Err(Errno::AGAIN) => {
                return Err(Epitaph(Status::TIMED_OUT, "it is silent, and measures nothing".into()))
            }
            Err(_) => return Ok(()),
        };
        if packet.bytes.is_empty() && has_hung_up(socket) {
            return Ok(());
        }
        if packet.handles_dropped || packet.oversized {
            let surplus = if packet.oversized { "too many bytes" } else { "a descriptor" };
            return Err(Epitaph(Status::INVALID_ARGS, format!("a message has {surplus}")));
        }
        let request =
            Request::decode(packet.bytes).map_err(|bad| Epitaph(bad.status(), bad.to_string()))?;
        let (bytes, handle) = handler.answer(request)?;
        match socket::send(socket, &bytes, handle.as_ref().map(AsFd::as_fd)) {
            Ok(()) => {}
            Err(Errno::PIPE | Errno::CONNRESET) => return Ok(()),
            Err(Errno::AGAIN) => {
                return Err(Epitaph(Status::BAD_STATE, "it does not read its answers".into()))
            }
            Err(errno) => return Err(Epitaph(Status::INTERNAL, format!("cannot answer: {errno}"))),
        }
    }
}

/// Tells the end of a connection from an empty packet, which reads the same.
fn has_hung_up(socket: BorrowedFd<'_>) -> bool {
    poll(&mut [PollFd::new(&socket, PollFlags::RDHUP)], Some(&Timespec::default())) != Ok(0)
}

impl Handler<'_> {
    fn answer(&mut self, request: Request) -> Result<(Vec<u8>, Option<OwnedFd>), Epitaph> {
        let Request { header, call, understood } = request;
        let previous = self.refusal.take();
        let connection = &mut self.connection;
        let bytes = match call {
            _ if !understood => {
                if matches!(call, Call::Stage(_)) {
                    // Like any refused plan, it discards the earlier one.
                    let _ = connection.stage(&Default::default());
                }
                let cause = "the service is of an earlier release, and does not know all of this";
                let refusal = Refusal::new(Status::NOT_SUPPORTED, cause).fix("upgrade cpu-trace");
                self.result::<()>(header, Err(refusal))
            }
            Call::GetProperties => match connection.get_properties() {
                Ok(properties) => header.with(&properties),
                Err(error) => return Err(Epitaph(error.status(), error.to_string())),
            },
            Call::Initialize(allocation) => {
                let initialized = self.initialize(allocation);
                self.result(header, initialized)
            }
            Call::Terminate => {
                self.refusal = connection.terminate().err().map(Refusal::from);
                (self.buffers, self.is_measuring) = (None, false);
                header.with(&Nothing)
            }
            Call::GetAllocation => header.with(&connection.get_allocation()),
            Call::StageConfig(config) => {
                let staged = connection.stage_config(&config).map_err(Refusal::from);
                self.result(header, staged)
            }
            Call::GetConfig => header.with(&connection.get_config()),
            Call::GetBufferHandle(cpu) => {
                let handle = self.share(cpu).map_err(|why| self.refusal = Some(why)).ok().flatten();
                return Ok((header.with(&Handle(handle.is_some())), handle));
            }
            Call::Start => {
                let started = connection.start().map_err(Refusal::from);
                self.is_measuring |= started.is_ok();
                self.result(header, started)
            }
            Call::Stop => {
                self.refusal = connection.stop().err().map(Refusal::from);
                self.is_measuring = false;
                header.with(&Nothing)
            }
            Call::Resolve(name) => {
                let info = connection.resolve(&name).map_err(Refusal::from);
                self.result(header, info)
            }
            Call::Stage(plan) => {
                let staged = connection.stage(&plan).map_err(Refusal::from);
                staged.iter().flat_map(|staged| &staged.refused).for_each(log);
                self.result(header, staged.map(|staged| abridged(staged, header)))
            }
            Call::Flush => {
                let flushed = connection.flush().map_err(Refusal::from);
                self.result(header, flushed)
            }
            Call::SetPaused(paused) => {
                let done = connection.set_paused(paused).map_err(Refusal::from);
                self.result(header, done)
            }
            Call::GrowStacks => {
                let done = connection.grow_stacks().map_err(Refusal::from);
                self.result(header, done)
            }
            Call::GetRefusal => header.with(&previous.unwrap_or(Refusal::new(Status::OK, ""))),
            Call::CheckRevision(_) => self.result(header, Ok(EventInfo::new(EventId::NONE))),
            Call::List(query) => {
                let page = self.page(query, header);
                self.result(header, page)
            }
            Call::Describe => {
                let description = connection.describe().map_err(Refusal::from).and_then(|it| {
                    let cause = "this machine has too many PMUs to describe in one message";
                    let too_many = || Refusal::new(Status::NO_RESOURCES, cause);
                    fits(header, &it).then_some(it).ok_or_else(too_many)
                });
                self.result(header, description)
            }
            Call::Release(ids) => {
                connection.release(&ids);
                header.with(&Nothing)
            }
        };
        Ok((bytes, None))
    }

    /// Answers with a value or a status, and keeps the rest of a refusal for `GetRefusal`.
    fn result<T: Wire>(&mut self, header: Header, result: Result<T, Refusal>) -> Vec<u8> {
        header.with(&result.map_err(|refusal| {
            log(&refusal);
            self.refusal.insert(refusal).status
        }))
    }

    fn page(&mut self, query: PageQuery, header: Header) -> Result<Page, Refusal> {
        if query.which == Listing::Tracepoints {
            // Their names include the probes that root has planted.
            self.role.beyond_own("tracepoints")?;
        }
        let rest = self.connection.list(query.which)?.into_iter().skip(query.first as usize);
        let mut page = Page { events: rest.collect(), more: false };
        while !fits(header, &page) {
            page.events.truncate((page.events.len() * 3 / 4).min(MOST_IN_A_PAGE));
            page.more = true;
        }
        Ok(page)
    }

    fn initialize(&mut self, allocation: Allocation) -> Result<(), Refusal> {
        // This checks the allocation and the state. It takes no memory yet.
        self.connection.initialize(allocation)?;
        let each = u64::from(allocation.buffer_size_in_pages) * PAGE_SIZE as u64;
        let count = u64::from(allocation.num_buffers);
        self.shared.collect();
        match self.account.lease_buffers(count, count * each) {
            Ok(lease) => self.buffers = Some(Arc::new(lease)),
            Err(refusal) => {
                return self.connection.terminate().map_err(Refusal::from).and(Err(refusal))
            }
        }
        Ok(())
    }

    fn share(&mut self, cpu: u32) -> Result<Option<OwnedFd>, Refusal> {
        let (Some(handle), Some(lease)) = (self.connection.get_buffer_handle(cpu)?, &self.buffers)
        else {
            return Ok(None);
        };
        self.shared.share(handle.0.as_fd(), lease).map_err(|errno| {
            Refusal::new(
                Status::NO_RESOURCES,
                format!("the service cannot watch a buffer: {errno}"),
            )
            .fix("raise fs.inotify.max_user_watches")
        })?;
        Ok(Some(handle.0))
    }
}

/// The cause is quoted, because it may repeat what the client sent.
fn log(Refusal { status, cause, .. }: &Refusal) {
    match *status {
        Status::ACCESS_DENIED | Status::NO_RESOURCES | Status::NO_MEMORY | Status::INTERNAL => {
            tracing::info!(%status, ?cause, "refused");
        }
        _ => tracing::debug!(%status, ?cause, "refused"),
    }
}

/// Whether a result that holds `answer` fits one message.
fn fits<T: Wire>(header: Header, answer: &T) -> bool {
    const RESULT_BYTES: usize = 16;
    header.with(answer).len() + RESULT_BYTES <= MAX_MESSAGE_BYTES
}

/// Shortens the explanations, if it takes that to fit hundreds of them into one message.
fn abridged(mut staged: Staged, header: Header) -> Staged {
    for most in [512, 256, 128, 64, 32, 0] {
        if fits(header, &staged) {
            break;
        }
        let caveats = staged.caveats.iter_mut().map(|caveat| &mut caveat.why);
        for Refusal { cause, fix, .. } in staged.refused.iter_mut().chain(caveats) {
            for text in [cause, fix].into_iter().filter(|text| text.len() > most) {
                text.replace_range(cut_short(text, most).len().., "...");
            }
        }
    }
    staged
}

#[cfg(test)]
mod tests {
    use super::*;
    use perfmon_abi::extended::MAX_PLAN_EVENTS;

    #[test]
    fn hundreds_of_long_refusals_fit_one_message() {
        let (header, _) = Call::Flush.encode(1);
        let mut staged = Staged::default();
        staged.refused.push(Refusal::new(Status::ACCESS_DENIED, "é".repeat(400)).fix("fix"));
        assert_eq!(abridged(staged.clone(), header), staged);

        staged.refused = vec![staged.refused[0].clone(); MAX_PLAN_EVENTS];
        let staged = abridged(staged, header);
        assert_eq!(staged.refused.len(), MAX_PLAN_EVENTS);
        assert!(staged.refused[0].cause.ends_with("éé...") && staged.refused[0].fix == "fix");
        assert!(header.with(&Ok::<_, Status>(staged)).len() <= MAX_MESSAGE_BYTES);
    }
}
