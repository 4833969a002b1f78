//! A limit on how often something costly is done, which allows for bursts.

const SECOND: u64 = 1_000_000_000;

pub struct Budget {
    /// What one use costs, in nanoseconds.
    cost: u64,
    /// How far `paid_at` may run ahead of the clock.
    credit: u64,
    /// When all uses so far will have been paid for.
    paid_at: u64,
}

impl Budget {
    pub fn new(a_second: u64, burst: u64) -> Self {
        let cost = SECOND / a_second;
        Self { cost, credit: burst * cost, paid_at: 0 }
    }

    pub fn spend(&mut self, now: u64) {
        self.paid_at = self.paid_at.max(now) + self.cost;
    }

    pub fn is_spent(&self, now: u64) -> bool {
        self.paid_at >= now + self.credit
    }

    pub fn is_half_left(&self, now: u64) -> bool {
        self.paid_at <= now + self.credit / 2
    }
}
