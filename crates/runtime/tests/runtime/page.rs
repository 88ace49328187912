//! Paging.

use quittance_runtime::page::Page;

#[test]
fn every_row_comes_once_and_the_last_page_has_no_token() {
    for count in 0..8_u32 {
        let (mut seen, mut token, mut pages) = (Vec::new(), String::new(), 0);
        while pages == 0 || !token.is_empty() {
            let page = Page::<u32>::read(3, &token, "filters").unwrap();
            let start = page.after.map_or(0, |last| last + 1);
            let mut rows = Vec::from_iter((start..count).take(page.limit().try_into().unwrap()));
            token = page.finish(&mut rows, |row| *row);
            seen.extend(rows);
            pages += 1;
        }
        assert_eq!((seen, pages), (Vec::from_iter(0..count), count.div_ceil(3).max(1)));
    }
}

#[test]
fn a_size_of_zero_is_the_default_and_one_too_large_is_lowered() {
    let rows_for = |size| Page::<u32>::read(size, "", ()).map(|page| page.limit() - 1).ok();
    assert_eq!([0, 1, 1001, i32::MAX, -1].map(rows_for), [Some(100), Some(1), Some(1000), Some(1000), None]);
}
