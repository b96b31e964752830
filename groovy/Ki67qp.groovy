// What the scripts share. ki67qp's command line decides everything; this sends it an image's
// objects, and carries out the changes that it answers with. Python never writes the project.

import com.google.gson.JsonObject
import java.awt.Color
import java.awt.image.BufferedImage
import java.nio.file.Files
import java.util.concurrent.LinkedBlockingQueue
import java.util.concurrent.TimeUnit
import javax.imageio.ImageIO
import org.locationtech.jts.geom.Geometry
import qupath.lib.images.servers.ImageServerBuilder
import qupath.lib.io.GsonTools
import qupath.lib.objects.PathObject

class Ki67qp {
    static final String PYTHON = '@PYTHON@'
    static final String OWN_ID = '6b693637-'
    static final String MEASURED = 'ki67qp: '
    static final String EXPORTED = 'ki67qp: region'
    static final int DECLINED = 3

    /** The command's own one-line errors. */
    static class Failure extends RuntimeException {
        Failure(String message) { super(message, null, false, false) }
    }

    final gson = GsonTools.getInstance().newBuilder().serializeNulls().create()
    def project, current
    Closure log

    void scoreImage(List options) {
        exchange(open(), []) { ['score', it, '--out', results(), *options] }
    }

    void scoreSelection(List options) {
        def selected = open().hierarchy.selectionModel.selectedObjects.findAll { !it.isDetection() }
        if (!selected) throw new Failure('Select the annotations or TMA cores to count in.')
        exchange(open(), selected*.getID()*.toString()) { ['score', it, '--out', results(), *options] }
    }

    void scoreProject(List options) {
        int failed = 0
        for (entry in entries()) {
            try {
                withData(entry) { data ->
                    exchange(data, [], entry) { ['score', it, '--out', results(), *options] }
                }
            } catch (Failure | IOException error) {
                log("${entry.imageName}: ${error.message}")
                failed++
            }
        }
        if (failed) throw new Failure("${failed} of the images could not be scored; see above.")
    }

    void rescore(List options) {
        exchange(open(), []) { ['rescore', it, '--out', results(), *options] }
    }

    void evaluate() {
        exchange(open(), []) { ['evaluate', results(), it] }
    }

    /** Fits a model to each image that has a classed annotation of a person's. */
    void adapt(String name, List options) {
        inScratch { File scratch ->
            def requests = [:]
            for (entry in project == null ? [null] : entries()) {
                withData(entry) { data ->
                    def drawn = data.hierarchy.annotationObjects.findAll { !isOwn(it) }
                    if (drawn.any { it.pathClass != null })
                        requests[send(data, [], entry, new File(scratch, "${requests.size()}"))] = entry
                }
            }
            if (!requests) throw new Failure('No image has a classed annotation to learn from.')
            def pairs = requests.keySet().collectMany { [it, sibling(it, 'objects.geojson')] }
            run(['adapt', *pairs, '--out', new File(results(), name), *options], requests.keySet()) {
                File request, Closure use -> withData(requests[request], use)
            }
        }
    }

    private open() {
        if (current == null) throw new Failure('Open an image first.')
        current
    }

    private List entries() {
        if (project == null) throw new Failure('Open a project first.')
        project.imageList
    }

    private File results() {
        new File(project?.path?.parent?.toString() ?: System.getProperty('user.home'), 'ki67qp')
    }

    /** The open image is used as it is on the screen, and any other as it was saved. */
    private withData(entry, Closure use) {
        if (entry == null || (current != null && project.getEntry(current) == entry)) return use(open())
        def data = entry.readImageData()
        try {
            use(data)
        } finally {
            data.server.close()
        }
    }

    private void exchange(data, List selected, entry = project?.getEntry(data), Closure arguments) {
        inScratch { File scratch ->
            def request = send(data, selected, entry, scratch)
            run(arguments(request), [request]) { File asking, Closure use -> use(data) }
            if (!sibling(request, 'changes.json').exists()) return  // a dry run
            def now = sibling(request, 'now.geojson')
            writeObjects(data.hierarchy, now)
            if (Files.mismatch(now.toPath(), sibling(request, 'objects.geojson').toPath()) >= 0)
                throw new Failure('The objects were edited during the run, and are left as they are. Run again.')
            apply(data.hierarchy, entry, request)
            if (entry != null) {
                entry.saveImageData(data)
                project.syncChanges()
            }
        }
    }

    private File send(data, List selected, entry, File folder) {
        folder.mkdirs()
        def server = data.server, builder = server.builder
        def described = builder == null ? new JsonObject() : GsonTools.getInstance().toJsonTree(builder, ImageServerBuilder.ServerBuilder)
        described.add('metadata', GsonTools.getInstance().toJsonTree(server.metadata))
        def request = new File(folder, 'image.qupath')
        request.setText(gson.toJson([
            name    : entry?.imageName ?: server.metadata.name,
            project : (entry == null ? results() : project.path).toString(),
            entry   : entry?.getID() ?: server.path,
            data    : entry?.entryPath?.resolve('data.qpdata')?.toString(),
            empty   : data.hierarchy.isEmpty() && !data.isChanged(),
            server  : described,
            selected: selected,
        ]), 'UTF-8')
        writeObjects(data.hierarchy, sibling(request, 'objects.geojson'))
        request
    }

    /** Annotations and cores go with their shapes, and ki67qp's detections with their bounds. */
    private void writeObjects(hierarchy, File file) {
        def objects = hierarchy.annotationObjects + (hierarchy.getTMAGrid()?.getTMACoreList() ?: [])
        file.withWriter('UTF-8') { out ->
            out << '{"type":"FeatureCollection","features":['
            (objects + hierarchy.detectionObjects.findAll { isOwn(it) }).eachWithIndex { one, index ->
                def roi = one.getROI(), stated = [classification: one.pathClass?.toString(), name: one.name]
                def feature = [type: 'Feature', id: one.getID().toString(), geometry: null, properties: stated]
                if (one.isDetection()) {
                    def x = roi.boundsX, y = roi.boundsY
                    feature.bbox = [x, y, x + roi.boundsWidth, y + roi.boundsHeight]
                } else {
                    feature.geometry = shapeOf(roi)
                    stated.putAll(one.isTMACore()
                        ? [objectType: 'tmaCore', isMissing: one.isMissing(), patient: one.caseID]
                        : [objectType: 'annotation', metadata: new HashMap(one.metadata),
                           measurements: one.measurementList.keySet().findAll { it == EXPORTED }])
                }
                out << (index ? ',\n' : '\n') << gson.toJson(feature)
            }
            out << ']}'
        }
    }

    /** From 0.6 on, `getGeometry` loses part of some concave polygons, so those go by their points. */
    private shapeOf(roi) {
        if (roi.roiName != 'Polygon' || roi.numPoints < 3)
            return gson.fromJson(gson.toJson(roi.geometry, Geometry), JsonObject)
        def ring = roi.allPoints.collect { [it.x, it.y] }
        [type: 'Polygon', coordinates: [ring + [ring[0]]]]
    }

    private void apply(hierarchy, entry, File request) {
        Map changes = answerTo(request)
        def added = []
        sibling(request, 'new.geojsonl').eachLine('UTF-8') { line ->
            def feature = gson.fromJson(line, JsonObject), parent = feature.remove('parent')
            added << [gson.fromJson(feature, PathObject), parent.isJsonNull() ? null : parent.asString]
        }
        def regions = hierarchy.annotationObjects + (hierarchy.getTMAGrid()?.getTMACoreList() ?: [])
        def byId = regions.collectEntries { [it.getID().toString(), it] }
        if (changes.keep != null) {
            def keep = changes.keep as Set
            def old = (regions + hierarchy.detectionObjects).findAll { isOwn(it) && !keep.contains(it.getID().toString()) }
            hierarchy.selectionModel.deselectObjects(old)
            hierarchy.removeObjects(old, true)
            for (list in regions*.measurementList)
                list.keySet().findAll { it.startsWith(MEASURED) && it != EXPORTED }.each { list.remove(it) }
            entry?.metadataKeys?.findAll { it.startsWith(MEASURED) }?.each { entry.removeMetadataValue(it) }
        }
        hierarchy.removeObjects(changes.drop.collect { byId[it] }, true)
        changes.measurements.each { id, values -> byId[id].measurementList.putAll(values) }
        changes.metadata.each { key, value -> entry?.putMetadataValue(key, value) }
        for (pair in added) {
            def (PathObject one, String parent) = pair
            if (one.isAnnotation()) byId[one.getID().toString()] = one
            (parent == null ? hierarchy.rootObject : byId[parent]).addChildObject(one)
        }
        hierarchy.fireHierarchyChangedEvent(this)
    }

    /** Runs the command, and again if it asks for the pixels of an image that only QuPath reads. */
    private void run(List arguments, Collection<File> requests, Closure withImage) {
        def (int status, String errors) = call(arguments)
        def asking = requests.findAll { answerTo(it)?.export }
        for (request in asking) withImage(request) { data -> exportPixels(data.server, request) }
        if (asking) (status, errors) = call(arguments)
        if (!(status in [0, DECLINED])) throw new Failure(errors ?: "ki67qp stopped with the status ${status}.")
    }

    /** Killing the script interrupts the wait, and that ends the command. */
    private List call(List arguments) {
        def builder = new ProcessBuilder([PYTHON, '-X', 'utf8', '-P', '-m', 'ki67qp', *arguments]*.toString())
        builder.environment().put('KI67QP_PROGRESS', 'lines')
        if (!new File(PYTHON).exists())
            throw new Failure("${PYTHON} is gone. Install the scripts again with `ki67qp install-scripts`.")
        def process = builder.start(), lines = new LinkedBlockingQueue<String>(), errors = new ByteArrayOutputStream()
        try {
            def readers = [
                Thread.startDaemon { process.inputStream.eachLine('UTF-8') { lines.add(it) } },
                process.consumeProcessErrorStream(errors),
            ]
            while (readers.any { it.isAlive() } || !lines.isEmpty()) {
                def line = lines.poll(100, TimeUnit.MILLISECONDS)
                if (line != null) log(line)
            }
            [process.waitFor(), errors.toString('UTF-8').trim()]
        } finally {
            process.descendants().forEach { it.destroyForcibly() }
            process.toHandle().destroyForcibly()
            process.waitFor()
        }
    }

    private void exportPixels(server, File request) {
        if (!server.isRGB() || server.nZSlices() * server.nTimepoints() > 1)
            throw new Failure("${server.metadata.name}: not one plane of 8-bit RGB.")
        Map asked = answerTo(request).export
        int downsample = asked.downsample, side = asked.tile
        int width = server.width.intdiv(downsample), height = server.height.intdiv(downsample)
        def folder = sibling(request, 'pixels')
        folder.mkdir()
        for (int y = 0; y < height; y += side) {
            log("Exporting pixels, as ${asked.reason}: ${(100 * y).intdiv(height)} %")
            for (int x = 0; x < width; x += side) {
                if (Thread.interrupted()) throw new InterruptedException()
                int w = Math.min(side, width - x), h = Math.min(side, height - y)
                def part = server.readRegion(downsample, x * downsample, y * downsample, w * downsample, h * downsample)
                def tile = new BufferedImage(w, h, BufferedImage.TYPE_INT_RGB), pen = tile.createGraphics()
                pen.background = Color.WHITE
                pen.clearRect(0, 0, w, h)
                pen.drawImage(part, 0, 0, w, h, null)
                pen.dispose()
                ImageIO.write(tile, 'png', new File(folder, "${x}-${y}.png"))
            }
        }
        def sent = gson.fromJson(request.getText('UTF-8'), JsonObject)
        def exported = gson.toJsonTree([builderType: 'exported', folder: folder.path, downsample: downsample])
        exported.add('metadata', sent.get('server').get('metadata'))
        sent.add('server', exported)
        request.setText(gson.toJson(sent), 'UTF-8')
        sibling(request, 'changes.json').delete()
    }

    private Map answerTo(File request) {
        def file = sibling(request, 'changes.json')
        file.exists() ? gson.fromJson(file.getText('UTF-8'), Map) : null
    }

    private static boolean isOwn(PathObject one) { one.getID().toString().startsWith(OWN_ID) }

    private static File sibling(File file, String name) { new File(file.parentFile, name) }

    private static void inScratch(Closure use) {
        def scratch = Files.createTempDirectory('ki67qp').toFile()
        try {
            use(scratch)
        } finally {
            scratch.deleteDir()
        }
    }
}
