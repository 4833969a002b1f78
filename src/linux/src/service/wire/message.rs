//! Whole messages: a header, then a method's request or answer.

use super::description::{PageQuery, Released};
use super::extended::{Pause, Query};
use super::format::{require, Decoded, Decoder, Encoder, Malformed, Wire};
use perfmon_abi::extended::Plan;
use perfmon_abi::protocol::{Allocation, Config};
use perfmon_abi::{EventId, Status};

/// The largest message. It holds the largest plan, and fits a socket's default send buffer.
pub const MAX_MESSAGE_BYTES: usize = 192 << 10;

/// The revision of the protocol that brought `List`, `Describe` and `Release`.
pub const LISTING_REVISION: u32 = 1;
/// The latest revision, which brought `SetPaused` and `GrowStacks`.
pub const REVISION: u32 = 2;

/// The first 63 bits of SHA-256 over `library/Protocol.Method`.
mod ordinal {
    pub const GET_PROPERTIES: u64 = 0x081a_a89f_0ac8_7173;
    pub const INITIALIZE: u64 = 0x4a03_bc2d_8348_c317;
    pub const TERMINATE: u64 = 0x0a59_1f0c_fbb1_a6f9;
    pub const GET_ALLOCATION: u64 = 0x3b4b_ffd1_8849_f074;
    pub const STAGE_CONFIG: u64 = 0x3400_32f9_7698_973a;
    pub const GET_CONFIG: u64 = 0x5da0_a02d_12fb_fdd3;
    pub const GET_BUFFER_HANDLE: u64 = 0x1a49_fd7f_3491_5eff;
    pub const START: u64 = 0x3c16_6469_384c_06f8;
    pub const STOP: u64 = 0x36a9_8bbc_8ee7_e3d2;

    pub const RESOLVE: u64 = 0x6f89_0769_fc90_6eb8;
    pub const STAGE: u64 = 0x765e_c2b3_7b76_0f20;
    pub const FLUSH: u64 = 0x16b7_9c2f_94a1_42ea;
    pub const GET_REFUSAL: u64 = 0x2989_7d83_dc5c_19b3;
    pub const LIST: u64 = 0x4fa1_daea_b910_c4ad;
    pub const DESCRIBE: u64 = 0x3824_8f1d_d1c7_8090;
    pub const RELEASE: u64 = 0x565b_3ab3_75e2_5a6a;
    pub const SET_PAUSED: u64 = 0x672c_a5b9_735f_aa05;
    pub const GROW_STACKS: u64 = 0x4163_ee77_0008_9f45;
}

const MAGIC: u8 = 1;
const WIRE_FORMAT_V2: u8 = 2;

/// Says which call a message belongs to. An answer repeats its request's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    txid: u32,
    ordinal: u64,
}

impl Header {
    /// The header of the last message on a connection, whose body is a status.
    pub const EPITAPH: Self = Self { txid: 0, ordinal: u64::MAX };

    /// A message with this body.
    pub fn with<T: Wire>(self, body: &T) -> Vec<u8> {
        let mut out = Encoder::default();
        out.object(&self);
        out.object(body);
        out.0
    }
}

impl Wire for Header {
    const SIZE: usize = 16;

    fn encode(&self, out: &mut Encoder, at: usize) {
        self.txid.encode(out, at);
        WIRE_FORMAT_V2.encode(out, at + 4);
        MAGIC.encode(out, at + 7);
        self.ordinal.encode(out, at + 8);
    }

    /// FIDL tells a reader not to validate the three bytes of flags.
    fn decode(input: &mut Decoder<'_>, at: usize) -> Decoded<Self> {
        require(input.get::<u8>(at + 7)? == MAGIC, "its magic number is wrong")?;
        Ok(Self { txid: input.get(at)?, ordinal: input.get(at + 8)? })
    }
}

/// A method, with its arguments.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Call {
    GetProperties,
    Initialize(Allocation),
    Terminate,
    GetAllocation,
    StageConfig(Box<Config>),
    GetConfig,
    GetBufferHandle(u32),
    Start,
    Stop,
    Resolve(String),
    Stage(Plan),
    Flush,
    GetRefusal,
    /// A `Resolve` that only asks whether the server has this revision.
    CheckRevision(u32),
    List(PageQuery),
    Describe,
    Release(Vec<EventId>),
    SetPaused(bool),
    GrowStacks,
}

/// Why a packet is not a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadRequest {
    #[error("a message is malformed: {0}")]
    Malformed(#[from] Malformed),
    #[error("no method has the ordinal {0:#x}")]
    UnknownMethod(u64),
}

impl BadRequest {
    /// The epitaph that it earns.
    pub fn status(self) -> Status {
        match self {
            Self::Malformed(_) => Status::INVALID_ARGS,
            Self::UnknownMethod(_) => Status::NOT_SUPPORTED,
        }
    }
}

impl Call {
    /// The request's header, which its answer will repeat, and its bytes.
    pub fn encode(&self, txid: u32) -> (Header, Vec<u8>) {
        let ordinal = match self {
            Self::GetProperties => ordinal::GET_PROPERTIES,
            Self::Initialize(_) => ordinal::INITIALIZE,
            Self::Terminate => ordinal::TERMINATE,
            Self::GetAllocation => ordinal::GET_ALLOCATION,
            Self::StageConfig(_) => ordinal::STAGE_CONFIG,
            Self::GetConfig => ordinal::GET_CONFIG,
            Self::GetBufferHandle(_) => ordinal::GET_BUFFER_HANDLE,
            Self::Start => ordinal::START,
            Self::Stop => ordinal::STOP,
            Self::Resolve(_) | Self::CheckRevision(_) => ordinal::RESOLVE,
            Self::Stage(_) => ordinal::STAGE,
            Self::Flush => ordinal::FLUSH,
            Self::GetRefusal => ordinal::GET_REFUSAL,
            Self::List(_) => ordinal::LIST,
            Self::Describe => ordinal::DESCRIBE,
            Self::Release(_) => ordinal::RELEASE,
            Self::SetPaused(_) => ordinal::SET_PAUSED,
            Self::GrowStacks => ordinal::GROW_STACKS,
        };
        let header = Header { txid, ordinal };
        let bytes = match self {
            Self::Initialize(allocation) => header.with(allocation),
            Self::StageConfig(config) => header.with(&**config),
            Self::GetBufferHandle(cpu) => header.with(cpu),
            Self::Resolve(name) => header.with(&Query { name: name.clone(), revision: 0 }),
            &Self::CheckRevision(revision) => header.with(&Query { revision, ..Query::default() }),
            Self::List(query) => header.with(query),
            Self::Release(ids) => header.with(&Released { ids: ids.clone() }),
            &Self::SetPaused(paused) => header.with(&Pause { paused }),
            Self::Stage(plan) => header.with(plan),
            _ => header.with(&Nothing),
        };
        (header, bytes)
    }
}

/// A call as a server receives it.
#[derive(Debug, PartialEq, Eq)]
pub struct Request {
    pub header: Header,
    pub call: Call,
    /// False if it holds a field or member of a later release, which `call` leaves out.
    pub understood: bool,
}

impl Request {
    pub fn decode(bytes: &[u8]) -> Result<Self, BadRequest> {
        let mut input = Decoder::new(bytes);
        let header: Header = input.object()?;
        let call = match header.ordinal {
            ordinal::GET_PROPERTIES => Call::GetProperties,
            ordinal::INITIALIZE => Call::Initialize(input.object()?),
            ordinal::TERMINATE => Call::Terminate,
            ordinal::GET_ALLOCATION => Call::GetAllocation,
            ordinal::STAGE_CONFIG => Call::StageConfig(Box::new(input.object()?)),
            ordinal::GET_CONFIG => Call::GetConfig,
            ordinal::GET_BUFFER_HANDLE => Call::GetBufferHandle(input.object()?),
            ordinal::START => Call::Start,
            ordinal::STOP => Call::Stop,
            ordinal::RESOLVE => match input.object()? {
                Query { name, revision: 0 } => Call::Resolve(name),
                Query { revision, .. } => Call::CheckRevision(revision),
            },
            ordinal::STAGE => Call::Stage(input.object()?),
            ordinal::FLUSH => Call::Flush,
            ordinal::GET_REFUSAL => Call::GetRefusal,
            ordinal::LIST => Call::List(input.object()?),
            ordinal::DESCRIBE => Call::Describe,
            ordinal::RELEASE => Call::Release(input.object::<Released>()?.ids),
            ordinal::SET_PAUSED => Call::SetPaused(input.object::<Pause>()?.paused),
            ordinal::GROW_STACKS => Call::GrowStacks,
            other => return Err(BadRequest::UnknownMethod(other)),
        };
        input.finish()?;
        require(header.txid != 0, "a call that has an answer has no transaction id")?;
        let is_later = matches!(call, Call::CheckRevision(revision) if revision > REVISION);
        let understood = !(is_later || input.unknown_field || input.unknown_member);
        Ok(Self { header, call, understood })
    }
}

/// What a client receives after a request.
#[derive(Debug, PartialEq)]
pub enum Answer<T> {
    Body(T),
    /// The body holds a member of a later release, and would be misread.
    TooNew,
    Epitaph(Status),
}

/// The body of an answer that has none.
#[derive(Debug, PartialEq)]
pub struct Nothing;

impl Wire for Nothing {
    const SIZE: usize = 0;

    fn encode(&self, _: &mut Encoder, _: usize) {}

    fn decode(_: &mut Decoder<'_>, _: usize) -> Decoded<Self> {
        Ok(Self)
    }
}

impl<T: Wire> Answer<T> {
    pub fn decode(bytes: &[u8], asked: Header) -> Decoded<Self> {
        let mut input = Decoder::new(bytes);
        let header: Header = input.object()?;
        let answer = if header == Header::EPITAPH {
            Self::Epitaph(input.object()?)
        } else {
            require(header == asked, "it answers another call")?;
            Self::Body(input.object()?)
        };
        input.finish()?;
        Ok(if input.unknown_member { Self::TooNew } else { answer })
    }
}
