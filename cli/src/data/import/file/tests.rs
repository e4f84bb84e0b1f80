use std::io::{Cursor, Write};

use zip::write::{SimpleFileOptions, ZipWriter};

use super::{Names, parse};

fn read_with(bytes: impl AsRef<[u8]>, names: &Names) -> String {
    match parse(bytes.as_ref(), names) {
        Ok(counts) => {
            let rows = counts.rows.iter();
            Vec::from_iter(rows.map(|it| format!("{}={}", it.sku, it.quantity))).join(" ")
        }
        Err(error) => format!("{error:#}"),
    }
}

fn read(bytes: impl AsRef<[u8]>) -> String {
    read_with(bytes, &Names::default())
}

#[track_caller]
fn refuses(bytes: impl AsRef<[u8]>, cause: &str) {
    let message = read(bytes);
    assert!(message.contains(cause), "{message}");
}

#[test]
fn a_file_as_it_is_really_saved_reads_like_a_clean_one() {
    for file in [
        "sku,quantity\n00123,12\ntea,0\n",
        "sku,quantity\r00123,12\rtea,0",
        "\u{feff}SKU;Qty\r\n00123;12,0\r\ntea;0,00\r\n",
        "Qty.\tName\tSku\n12.0\tGreen, loose; 1 kg\t00123\n0.000\t\ttea\n",
        "Stock, by SKU\n\n,,\nName,On Hand,SKU\n\"Tea,\nloose\",12,00123\n,,\n\n,0,tea\n\n",
        "sep=;\n Sku ; Units ; QTY \n 00123 ; kg ; 12 \n\u{a0}tea\u{a0};kg;0\n",
        "\"SKU\", \"Qty\"\n\"00123 \", \"12\"\n \"tea\", 0\n",
        "sku,qty\n=\"00123\",12,\ntea,0,\ntea ,0,\n",
        "sku,on_hand,held,available\n'00123,12,100,0\ntea,0,0,0\n",
    ] {
        assert_eq!(read(file), "00123=12 tea=0", "{file:?}");
    }
    assert_eq!(
        read("sku,qty\n1E5,1200.000\n'2E+12,2\n12\" pipe,3"),
        "1E5=1200 2E+12=2 12\" pipe=3"
    );
}

#[test]
fn what_is_ambiguous_is_refused_with_its_line() {
    for (row, cause) in [
        ("tea ,2", "\"tea\" has 2 here and 1 on line 4"),
        ("cup,\"1,200\"", "the count \"1,200\" could have thousands"),
        ("cup,1.000", "the count \"1.000\" could have thousands"),
        ("cup,1,200", "the count could be 1 or \"1,200\""),
        ("cup,1,200,", "the count could be 1 or \"1,200\""),
        ("cup,1,5,x", "it has 4 cells, and the header has 3"),
        ("cup,12.5", "the count \"12.5\" is not a whole number"),
        ("cup,-1", "the count \"-1\" is not a whole number"),
        (
            "cup,9007199254740992",
            "the count \"9007199254740992\" is more",
        ),
        ("cup,", "\"cup\" has no count"),
        (",5", "the count \"5\" has no SKU"),
        ("2E+12,5", "the SKU \"2E+12\" looks like a number that"),
        ("\"4,00638E+12\",5", "the SKU \"4,00638E+12\" looks like a"),
        ("#N/A,5", "the SKU \"#N/A\" looks like the error"),
        ("Total,1", "the SKU \"Total\" looks like a row of totals"),
        ("c\u{0}p,1", "the SKU: must not contain control characters"),
        ("cup,1,\"12 inch\r\nmug,2", "a quote is not closed"),
    ] {
        let file = format!("Title\r\n\r\nsku,qty,\r\ntea,1\r\n\r\n\r\n{row}\r\npot,1\r\n");
        refuses(file, &format!("line 7: {cause}"));
    }
    refuses(
        b"sku,qty\ntea,1\ncaf\xe9,2",
        "line 3: the text is not UTF-8",
    );
    for file in [
        "name,sku,qty,note\nCup,cup,3,\nTea, green,123,12,",
        "name,sku,qty,note\nCup,cup,3,,\nTea, green,123,12,,",
    ] {
        refuses(file, "put quotes around a value with ','");
    }
    assert_eq!(read("sku,qty,price\ntea,1,5,\ncup,2,6,"), "tea=1 cup=2");
    refuses(b"\xff\xfes\0k\0u\0", "line 1: the text is not UTF-8");
    refuses(format!("sku,qty\n{}", "tea,x\n".repeat(25)), "and 5 more");
}

#[test]
fn columns_with_other_names_or_with_rivals_must_be_named() {
    refuses("", "it has no header");
    refuses("tea,1\n", "it has no header");
    let file = "Artikel,SKU,Qty,On hand\nTee,tea,1,2";
    refuses(file, "line 1: both \"Qty\" and \"On hand\" could be");
    let names = Names {
        sheet: None,
        sku: Some("artikel"),
        quantity: Some("On hand"),
    };
    assert_eq!(read_with(file, &names), "Tee=2");
}

/// Each sheet has a title, its rows from the third on, and a stray last cell. A cell is `'text` or
/// a number, which `z` gives the format 00000, `d` that of a date and `m` 000-000. `=` is a formula
/// before its saved result, and `e` one whose result is empty text.
fn workbook(sheets: &[(&str, &[[&str; 2]])]) -> Vec<u8> {
    let cell = |place: String, cell: &str| match cell.split_at(1) {
        ("'", text) => format!("<c r='{place}' t='inlineStr'><is><t>{text}</t></is></c>"),
        ("z", number) => format!("<c r='{place}' s='1'><v>{number}</v></c>"),
        ("d", number) => format!("<c r='{place}' s='2'><v>{number}</v></c>"),
        ("m", number) => format!("<c r='{place}' s='3'><v>{number}</v></c>"),
        ("=", result) => format!("<c r='{place}'><f>A1</f><v>{result}</v></c>"),
        ("e", _) => format!("<c r='{place}' t='str'><f>A1</f><v></v></c>"),
        _ => format!("<c r='{place}'><v>{cell}</v></c>"),
    };
    let row = |([a, b], line): (&[&str; 2], usize)| {
        let cells = cell(format!("B{line}"), a) + &cell(format!("C{line}"), b);
        format!("<row r='{line}'>{cells}</row>")
    };
    let schema = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let link = |id: usize, kind: &str, target: &str| {
        format!("<Relationship Id='r{id}' Type='{schema}/{kind}' Target='{target}'/>")
    };
    let (mut files, mut list, mut links) = (Vec::new(), String::new(), String::new());
    for ((name, rows), id) in sheets.iter().zip(1..) {
        let rows = String::from_iter(rows.iter().zip(3..).map(row));
        let title = row((&["'Stock", "2030"], 1));
        let stray = "<row r='1048576'><c r='XFD1048576'><v>1</v></c></row>";
        let sheet = format!("<worksheet><sheetData>{title}{rows}{stray}</sheetData></worksheet>");
        files.push((format!("xl/worksheets/{id}.xml"), sheet));
        list += &format!("<sheet name='{name}' sheetId='{id}' r:id='r{id}'/>");
        links += &link(id, "worksheet", &format!("worksheets/{id}.xml"));
    }
    let styles = "<styleSheet><numFmts><numFmt numFmtId='164' formatCode='[$-409]00000_ ;@'/>\
        <numFmt numFmtId='165' formatCode='000\\-000'/></numFmts><cellXfs><xf numFmtId='0'/>\
        <xf numFmtId='164'/><xf numFmtId='14'/><xf numFmtId='165'/></cellXfs></styleSheet>";
    let book = format!("<workbook xmlns:r='{schema}'><sheets>{list}</sheets></workbook>");
    let related = |links: String| format!("<Relationships>{links}</Relationships>");
    let root = related(link(0, "officeDocument", "xl/workbook.xml"));
    files.extend([
        ("_rels/.rels".into(), root),
        ("xl/_rels/workbook.xml.rels".into(), related(links)),
        ("xl/styles.xml".into(), styles.into()),
        ("xl/workbook.xml".into(), book),
    ]);
    zipped(files)
}

fn zipped(files: Vec<(String, String)>) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, xml) in files {
        zip.start_file(name, SimpleFileOptions::default()).unwrap();
        zip.write_all(xml.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

const HEADER: [&str; 2] = ["'SKU", "'Qty"];

#[test]
fn a_workbook_reads_as_it_is_shown() {
    let rows = [
        HEADER,
        ["' tea ", "12.0"],
        ["'007", "'3"],
        ["z123", "m1200"],
        ["e", "e"],
        ["4006381333931", "=0"],
    ];
    assert_eq!(
        read(workbook(&[("Notes", &[]), ("Stock", &rows)])),
        "tea=12 007=3 00123=1200 4006381333931=0"
    );
    let digits = workbook(&[("Stock", &[HEADER, ["'7", "1"], ["8", "1"]])]);
    let counts = parse(&digits, &Names::default()).unwrap().rows;
    assert_eq!([counts[0].is_number, counts[1].is_number], [false, true]);
}

#[test]
fn a_number_that_may_not_be_the_sku_as_it_is_shown_is_in_doubt() {
    let doubts = |bytes: &[u8]| {
        let rows = parse(bytes, &Names::default()).unwrap().rows;
        Vec::from_iter(rows.iter().map(|it| it.doubt.is_some()))
    };
    let skus = ["m103", "4006380000000", "'4006390000000", "z1", "2"];
    let rows = Vec::from_iter([HEADER].into_iter().chain(skus.map(|sku| [sku, "1"])));
    let file = workbook(&[("Stock", &rows)]);
    assert_eq!(doubts(&file), [true, true, false, false, false]);

    let text = |text| {
        format!(
            "<table:table-cell office:value-type='string'><text:p>{text}</text:p></table:table-cell>"
        )
    };
    let number = || "<table:table-cell office:value-type='float' office:value='7'/>".to_owned();
    let rows = [
        [text("SKU"), text("Qty")],
        [number(), number()],
        [text("007"), number()],
    ];
    let rows = rows.map(|[a, b]| format!("<table:table-row>{a}{b}</table:table-row>"));
    let table = format!(
        "<table:table table:name='Stock'>{}</table:table>",
        rows.concat()
    );
    let kind = "application/vnd.oasis.opendocument.spreadsheet";
    let open_document = zipped(vec![
        ("mimetype".into(), kind.into()),
        ("META-INF/manifest.xml".into(), "<manifest/>".into()),
        ("content.xml".into(), table),
    ]);
    assert_eq!(doubts(&open_document), [true, false]);
}

#[test]
fn what_a_workbook_has_lost_or_leaves_open_is_refused() {
    for (row, cause) in [
        (["1.2345678901234501E+17", "1"], "the SKU is the rounded"),
        (["=", "="], "the SKU is a formula that may never"),
        (["'tea", "=0"], "the count is a formula that may never"),
        (["d47484", "1"], "the SKU is a date"),
        (["'tea", "1.2"], "the count is the number 1.2"),
    ] {
        let file = workbook(&[("Stock", &[HEADER, row])]);
        refuses(file, &format!("line 4: {cause}"));
    }
    let (north, south) = ([HEADER, ["'tea", "1"]], [HEADER, ["'tea", "2"]]);
    let file = workbook(&[("North", &north), ("South", &south)]);
    refuses(&file, "choose with --sheet");
    let names = Names {
        sheet: Some("South"),
        ..Names::default()
    };
    assert_eq!(read_with(&file, &names), "tea=2");
    refuses(&file[..file.len() / 2], "a damaged workbook");
}
