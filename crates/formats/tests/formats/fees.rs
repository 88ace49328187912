//! The fee on a charge, and what refunds return of it.

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use quittance_formats::{Amount, BasisPoints, FeeRate};

const MAX: i64 = (1 << 53) - 1;

fn amount(units: i64) -> Amount {
    units.try_into().unwrap()
}

fn rate(basis_points: i32, fixed: i64) -> FeeRate {
    FeeRate { basis_points: basis_points.try_into().unwrap(), fixed: amount(fixed) }
}

fn units() -> impl Strategy<Value = i64> {
    prop_oneof![0..20_i64, 0..100_000_i64, 0..=MAX, Just(MAX)]
}

#[test]
fn a_fee_is_rounded_down_and_never_passes_the_charge() {
    let table = [
        (rate(290, 30), 1000, 59),
        (rate(250, 0), 39, 0),
        (rate(250, 0), 40, 1),
        (rate(250, 0), 79, 1),
        (rate(290, 30), 20, 20),
        (rate(290, 30), 0, 0),
        (rate(9999, 0), MAX, 9_006_298_534_815_516),
        (rate(10_000, MAX), MAX, MAX),
    ];
    for (rate, charge, fee) in table {
        assert_eq!(rate.split(amount(charge)).fee, amount(fee), "{rate:?} of {charge}");
    }
    for text in ["-1", "10001", "2.5", "3%", ""] {
        assert!(text.parse::<BasisPoints>().is_err(), "{text}");
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn refunds_return_the_fee_in_proportion_and_at_last_in_full(
        (points, fixed, charged) in (0..=10_000, prop_oneof![Just(0), units()], units()),
        cuts in prop::collection::vec(units(), 0..12),
    ) {
        let charge = rate(points, fixed).split(amount(charged));
        let (mut refunded, mut returned) = (0, 0);
        for cut in cuts.into_iter().chain([charged]) {
            let refund = charge.refund(amount(refunded), amount(cut.min(charged - refunded)));
            prop_assert!(refund.fee <= refund.amount);
            refunded += refund.amount.units();
            returned += refund.fee.units();
            let shortfall =
                i128::from(charge.fee.units()) * i128::from(refunded) - i128::from(returned) * i128::from(charged);
            prop_assert!((0..i128::from(charged.max(1))).contains(&shortfall), "a unit or more is astray");
        }
        prop_assert_eq!(returned, charge.fee.units());
    }
}
