//! Enough of an HTTP server for scrapes: one GET on each connection, with every resource bounded.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

const MAX_CONNECTIONS: usize = 32;
const MAX_REQUEST_BYTES: usize = 16 << 10;
const MAX_HEADERS: usize = 100;
/// For the whole of a request, and of an answer, however its bytes are spread.
const REQUEST_TIME: Duration = Duration::from_secs(5);
const ANSWER_TIME: Duration = Duration::from_secs(30);

pub(crate) struct Response {
    pub status: &'static str,
    pub content_type: &'static str,
    pub body: Vec<u8>,
}

impl Response {
    pub fn text(status: &'static str, text: &str) -> Self {
        Self { status, content_type: "text/plain; charset=utf-8", body: format!("{text}\n").into() }
    }
}

struct Connection {
    stream: TcpStream,
    /// Whether it is the client that is being waited for.
    is_waiting: AtomicBool,
}

/// Has `answer` make a response for each request's target, such as `/metrics?a=b`.
pub(crate) fn serve(
    listener: &TcpListener,
    answer: impl Fn(&str) -> Response + Send + Sync + 'static,
) {
    let answer = Arc::new(answer);
    let mut open: Vec<Weak<Connection>> = Vec::new();
    for stream in listener.incoming() {
        let Ok(stream) = stream else {
            // Descriptors have run out.
            thread::sleep(Duration::from_millis(100));
            continue;
        };
        open.retain(|connection| connection.strong_count() > 0);
        if open.len() >= MAX_CONNECTIONS {
            // Slow clients must not keep a scrape out, so the oldest of them makes room.
            let mut live = open.iter().enumerate().filter_map(|(at, it)| Some((at, it.upgrade()?)));
            let Some((at, slow)) = live.find(|(_, it)| it.is_waiting.load(Ordering::Relaxed))
            else {
                continue;
            };
            let _ = slow.stream.shutdown(Shutdown::Both);
            open.remove(at);
        }
        let connection = Arc::new(Connection { stream, is_waiting: true.into() });
        open.push(Arc::downgrade(&connection));
        let answer = answer.clone();
        let _ = thread::Builder::new().spawn(move || connection.handle(&*answer));
    }
}

impl Connection {
    fn handle(&self, answer: &dyn Fn(&str) -> Response) -> io::Result<()> {
        let request = self.read_request()?;
        self.is_waiting.store(false, Ordering::Relaxed);
        let is_head = request.as_ref().is_ok_and(|(is_head, _)| *is_head);
        let Response { status, content_type, body } =
            request.map_or_else(|refusal| refusal, |(_, target)| answer(&target));
        self.is_waiting.store(true, Ordering::Relaxed);
        let head = format!(
            "HTTP/1.1 {status}\r\nContent-Type: {content_type}\r\nContent-Length: {}\r\n\
             Allow: GET, HEAD\r\nX-Content-Type-Options: nosniff\r\nConnection: close\r\n\r\n",
            body.len()
        );
        let deadline = Instant::now() + ANSWER_TIME;
        for mut rest in [head.as_bytes(), if is_head { &[] } else { &body }] {
            while !rest.is_empty() {
                self.stream.set_write_timeout(Some(time_left(deadline)?))?;
                rest = &rest[(&self.stream).write(rest)?..];
            }
        }
        // Closing with a part of the request unread would reset the connection, answer and all.
        self.stream.shutdown(Shutdown::Write)?;
        let deadline = Instant::now() + Duration::from_secs(1);
        for _ in 0..64 {
            if self.read(&mut [0; 4096], deadline)? == 0 {
                break;
            }
        }
        Ok(())
    }

    /// Whether it is a HEAD, and its target.
    fn read_request(&self) -> io::Result<Result<(bool, String), Response>> {
        let deadline = Instant::now() + REQUEST_TIME;
        let (mut bytes, mut length) = (vec![0; MAX_REQUEST_BYTES], 0);
        while length < bytes.len() {
            length += match self.read(&mut bytes[length..], deadline)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                more => more,
            };
            let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
            let mut request = httparse::Request::new(&mut headers);
            return Ok(match (request.parse(&bytes[..length]), request.method.zip(request.path)) {
                (Ok(httparse::Status::Partial), _) => continue,
                (Ok(_), Some((method @ ("GET" | "HEAD"), target))) => {
                    Ok((method == "HEAD", target.into()))
                }
                (Ok(_), _) => Err(Response::text("405 Method Not Allowed", "Use GET.")),
                (Err(httparse::Error::TooManyHeaders), _) => break,
                (Err(_), _) => {
                    Err(Response::text("400 Bad Request", "This port speaks plain HTTP/1."))
                }
            });
        }
        let limits = "A request may have 16 KiB, and 100 headers.";
        Ok(Err(Response::text("431 Request Header Fields Too Large", limits)))
    }

    fn read(&self, buffer: &mut [u8], deadline: Instant) -> io::Result<usize> {
        self.stream.set_read_timeout(Some(time_left(deadline)?))?;
        (&self.stream).read(buffer)
    }
}

fn time_left(deadline: Instant) -> io::Result<Duration> {
    deadline.checked_duration_since(Instant::now()).ok_or(io::ErrorKind::TimedOut.into())
}
